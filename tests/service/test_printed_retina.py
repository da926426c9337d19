import io

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFilter

from tests.models.files import saved
from tests.service.clinic import embedded
from tests.service.photographs import fundus


@embedded
@pytest.mark.parametrize("blur", [0, 25], ids=["the disc", "the whole photograph"])
def test_a_name_printed_beside_the_retina_is_nowhere_in_the_pdf(clinic, admin, blur):
    named = Image.open(io.BytesIO(fundus())).filter(ImageFilter.GaussianBlur(blur))
    ImageDraw.Draw(named).text((4, 4), "QUILL, Ann", "white", font_size=18)
    admin.upload({"L.jpg": saved(named, "JPEG")}, patient_id="007", visit_date="2024-03-01")
    clinic.analyse()

    page = pypdfium2.PdfDocument(admin.api("GET", "studies/1/report.pdf").data)[0]

    images = list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    assert images
    for image in images:
        pixels = np.asarray(image.get_bitmap().to_pil().convert("RGB"))
        assert (pixels.shape[0] == 700, image.get_filters()) == (
            bool(blur),
            ["DCTDecode"],
        )  # so, still a JPEG
        assert (
            pixels[len(pixels) // 2].max() > 100 and pixels.min(axis=2).max() < 220
        )  # a retina, and no white
