import io

import numpy as np
from PIL import ExifTags, Image

from rimscreen.intake.sample import SAMPLE
from tests.models.files import adobe_rgb_profile, in_adobe_rgb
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


@embedded
def test_graders_see_true_colours_before_and_after_the_analysis(clinic, admin):
    def served(size):
        return Image.open(io.BytesIO(admin.browser.get(f"/photographs/1/{size}.jpg").data))

    true = np.asarray(Image.open(SAMPLE).resize((700, 700)))
    admin.upload({"a.jpg": saved(Image.fromarray(in_adobe_rgb(true)), icc_profile=adobe_rgb_profile())})
    assert served("view").info["icc_profile"] == adobe_rgb_profile()
    clinic.analyse()
    for size in "full", "view":
        assert "icc_profile" not in served(size).info
        assert np.abs(np.asarray(served(size), float) - true).mean() < 2
