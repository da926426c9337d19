import io

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw

from tests.models.files import saved
from tests.service.clinic import embedded
from tests.service.photographs import fundus


@embedded
def test_a_name_printed_beside_the_retina_is_nowhere_in_the_pdf(clinic, admin):
    named = Image.open(io.BytesIO(fundus()))
    ImageDraw.Draw(named).text((4, 4), "QUILL, Ann", "white", font_size=18)
    admin.upload({"a.jpg": saved(named, "JPEG")}, patient_id="007", visit_date="2024-03-01")
    clinic.analyse()

    page = pypdfium2.PdfDocument(admin.api("GET", "studies/1/report.pdf").data)[0]

    images = list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    assert images
    for image in images:
        pixels = np.asarray(image.get_bitmap().to_pil().convert("RGB"))
        assert (pixels[:30, :120].max() < 10, pixels[350, 350].max() > 100) == (True, True)
