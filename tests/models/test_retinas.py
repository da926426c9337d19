import numpy as np
import pytest
from PIL import Image, ImageDraw

from rimscreen_models.retinas import only_retina


def printed_on(pixels, colour, band=None):
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    for corner, anchor in ((4, 4), "la"), ((image.width - 4, image.height - 4), "rd"):
        if band:
            draw.rectangle(draw.textbbox(corner, "QUILL, Ann", font_size=18, anchor=anchor), band)
        draw.text(corner, "QUILL, Ann", colour, font_size=18, anchor=anchor)
    return np.asarray(image)


@pytest.mark.parametrize(
    ("colour", "band"), [("white", None), ("yellow", None), ("red", None), ("white", "navy")]
)
@pytest.mark.parametrize("kind", ["whole", "cut", "white surround", "grey", "no surround"])
def test_print_goes_and_the_retina_stays(retina, kind, colour, band):
    whole = np.ascontiguousarray(retina[::2, ::2])
    pixels = {
        "whole": whole,
        "cut": np.pad(whole[80:-80], [(0, 0), (90, 90), (0, 0)]),
        "white surround": np.where(whole.max(axis=2, keepdims=True) < 20, 255, whole).astype(np.uint8),
        "grey": whole[..., [1, 1, 1]],
        "no surround": retina[350:1050, 250:1150],
    }[kind]
    printed = printed_on(pixels, colour, band)
    kept, (height, width) = only_retina(printed), pixels.shape[:2]
    middle = np.s_[height // 4 : -height // 4, width // 4 : -width // 4]
    assert not kept[(printed != pixels).any(axis=2)].any()
    assert (kept[middle] == pixels[middle]).all()


def test_real_photographs_lose_next_to_none_of_their_retina(shared_data):
    for path in (shared_data / "camera").iterdir():
        pixels = np.asarray(Image.open(path).reduce(4))
        lit = pixels[..., 0] > 40
        assert only_retina(pixels).any(axis=2)[lit].mean() > 0.99, path.name


def test_nothing_is_left_of_a_letter():
    assert not only_retina(printed_on(np.full((500, 400, 3), 250, np.uint8), "black")).any()
