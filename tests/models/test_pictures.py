import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rimscreen_models.pictures import decode
from rimscreen_models.results import Refused
from tests.models.files import saved

UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"quality": 92}),
        ("JPEG", "RGB", {"quality": 92, "progressive": True}),
        ("JPEG", "CMYK", {"quality": 92}),
        ("PNG", "RGBA", {"compress_level": 1}),
        ("PNG", "P", {"compress_level": 1}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("WEBP", "RGB", {"quality": 95, "method": 0}),
        ("JPEG2000", "RGB", {}),
        ("AVIF", "RGB", {"quality": 90, "speed": 10}),
    ],
)
def test_the_content_decides_the_format(score, same_as_clean, fundus, kind, mode, options):
    image = Image.fromarray(fundus).convert(mode, palette=Image.Palette.ADAPTIVE)
    same_as_clean(score(saved(image, kind, **options), "photo.GIF"))


@pytest.mark.parametrize("kind", [".png", ".tiff"])
def test_sixteen_bits_a_channel(score, same_as_clean, fundus, kind):
    same_as_clean(score(cv2.imencode(kind, fundus[..., ::-1].astype(np.uint16) * 257)[1].tobytes()))


def test_sixteen_bit_grey_is_not_turned_white():
    ramp = np.tile(np.arange(256, dtype=np.uint16) * 257, (8, 1))
    assert decode(cv2.imencode(".png", ramp)[1].tobytes()).pixels[0, :, 1] == pytest.approx(range(256), abs=1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", UNDO_ORIENTATION)
def test_exif_orientation(retina, kind, orientation):
    upright = Image.fromarray(retina[500:740, 150:470])
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture = decode(saved(upright.transpose(UNDO_ORIENTATION[orientation]), kind, exif=exif), at_least=100)
    assert (picture.width, picture.height, picture.scale) == (320, 240, (2, 2))
    assert np.abs(picture.pixels - np.asarray(upright.reduce(2), float)).mean() < 4


def test_heic_is_turned_once_as_a_phone_says(retina):
    data = (Path(__file__).parent / "retina.heic").read_bytes()
    assert np.abs(decode(data).pixels - retina[::8, ::8][:160].astype(float)).mean() < 4
    with pytest.raises(Refused, match="cut short"):
        decode(data[:-500])


def test_a_preview_frame_is_passed_over_but_a_second_photograph_is_not(retina):
    image = Image.fromarray(retina).reduce(4)
    assert decode(saved(image, "MPO", save_all=True, append_images=[image.reduce(3)])).width == image.width
    with pytest.raises(Refused, match="several pictures"):
        decode(saved(image, "TIFF", save_all=True, append_images=[image]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "JPEG2000", "AVIF"])
def test_a_file_cut_short_is_refused(retina, kind):
    whole = saved(Image.fromarray(retina).reduce(4), kind)
    with pytest.raises(Refused, match="cut short"):
        decode(whole[: len(whole) * 3 // 4])


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"%PDF-1.7 a letter", "not a readable")])
def test_other_files_are_refused_with_the_cause(content, cause):
    with pytest.raises(Refused, match=cause):
        decode(content)


def test_too_many_pixels_are_refused_from_the_header():
    png = saved(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + png[24:29]
    with pytest.raises(Refused, match="120 megapixels"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(["JPEG", "PNG", "TIFF"]), st.integers(0, 400), st.binary(min_size=1, max_size=2))
def test_a_damaged_file_is_read_or_refused_and_nothing_else(kind, place, damage):
    whole = saved(Image.radial_gradient("L").convert("RGB").reduce(8), kind)
    try:
        picture = decode(whole[:place] + damage + whole[place + len(damage) :])
    except Refused as refusal:
        assert str(refusal).endswith(".")
    else:
        assert (picture.pixels.dtype, picture.pixels.shape[2]) == (np.uint8, 3)
