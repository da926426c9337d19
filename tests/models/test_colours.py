import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from rimscreen_models.pictures import decode
from tests.models.files import adobe_rgb_profile, in_adobe_rgb, saved


@pytest.fixture(scope="module")
def pixels(retina):
    return np.ascontiguousarray(retina[::4, ::4][:300, :340])


def error(data, pixels):
    return np.abs(decode(data).pixels - pixels.astype(float)).mean()


@pytest.mark.parametrize("kind", [".png", ".tiff", ".jp2"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 15, 16])
def test_any_depth_in_sixteen_bits(pixels, kind, bits):
    levels = (pixels[..., ::-1] / 255 * (2**bits - 1)).round().astype(np.uint16)
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if kind == ".jp2" else []
    assert error(cv2.imencode(kind, levels, lossless)[1].tobytes(), pixels) < 0.5


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_twelve_bit_tiff_is_turned_once(pixels, orientation):
    file, stored = io.BytesIO(), np.rot90(pixels, 2 if orientation == 3 else 1).astype(np.uint16) * 16
    tifffile.imwrite(file, stored, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    assert error(file.getvalue(), pixels) == 0


@pytest.mark.parametrize("gain", [1, 256, 257])
def test_a_dark_picture_stays_dark(pixels, gain):
    levels = (pixels // 16)[..., ::-1].astype(np.uint16 if gain > 1 else np.uint8) * gain
    assert error(cv2.imencode(".png", levels)[1].tobytes(), pixels // 16) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_a_profile_is_applied(pixels, kind):
    stored = Image.fromarray(in_adobe_rgb(pixels))
    assert error(saved(stored, kind, quality=98), pixels) > 5
    tagged = saved(stored, kind, quality=98, icc_profile=adobe_rgb_profile())
    assert (error(tagged, pixels) < 2, decode(tagged).recoloured) == (True, True)


def test_a_camera_set_to_adobe_rgb_says_so_only_in_exif(pixels):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.IFD.Interop] = {ExifTags.Interop.InteropIndex: "R03"}
    assert error(saved(Image.fromarray(in_adobe_rgb(pixels)), "JPEG", quality=98, exif=exif), pixels) < 2


@pytest.mark.parametrize(
    "profile", [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"damaged"], ids=len
)
def test_a_profile_that_is_srgb_or_damaged_changes_nothing(pixels, profile):
    data = saved(Image.fromarray(pixels), "PNG", icc_profile=profile)
    assert (error(data, pixels), decode(data).recoloured) == (0, False)
