import io

import numpy as np
from PIL import ExifTags, Image

from rimscreen.intake.sample import SAMPLE
from tests.service.clinic import embedded


def saved(image, orientation=1, **options):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.ImageDescription: "Quill"})
    file = io.BytesIO()
    image.save(file, **{"format": "JPEG", "quality": 95, "exif": exif, "comment": "Quill"} | options)
    return file.getvalue() + b"Quill"


@embedded
def test_the_full_picture_is_upright_at_full_size_and_names_nobody(clinic, admin):
    upright = Image.open(SAMPLE).resize((2000, 1900))
    files = {
        "plain": saved(upright),
        "progressive": saved(upright, progressive=True),
        "turned": saved(upright.transpose(Image.Transpose.ROTATE_90), orientation=6),
        "cmyk": saved(upright.convert("CMYK")),
    }
    admin.upload(files)
    clinic.analyse()

    for number, (name, original) in enumerate(files.items(), start=1):
        served = admin.browser.get(f"/photographs/{number}/full.jpg").data
        pixels = np.asarray(Image.open(io.BytesIO(served)), float)
        assert b"Quill" not in served
        assert np.abs(pixels - np.asarray(upright)).mean() < 2, name
        if name in ("plain", "progressive"):
            assert (pixels == np.asarray(Image.open(io.BytesIO(original)))).all()
