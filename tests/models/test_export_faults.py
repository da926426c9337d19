import numpy as np
import pytest
from PIL import Image, ImageFilter

from rimscreen_models.export_faults import SEVERAL, SIDEWAYS


@pytest.fixture(scope="module")
def small(retina):
    return np.asarray(Image.fromarray(retina).reduce(3))


@pytest.mark.parametrize("turns", [1, 3])
def test_a_picture_on_its_side_is_never_measured_or_retaken(score, small, turns):
    result = score(np.rot90(small, turns))
    assert (result.status, result.reason) == ("ungradable", SIDEWAYS)


def test_cameras_files_are_scored_upright_and_not_on_their_sides(score, shared_data):
    for path in sorted((shared_data / "camera").iterdir()):
        image = Image.open(path)
        image.thumbnail((900, 900))
        assert score(np.asarray(image)).status == "scored", path.name
        assert score(np.rot90(np.asarray(image))).reason == SIDEWAYS, path.name


@pytest.mark.parametrize("layout", ["beside", "above", "apart", "on white", "one blurred", "four"])
def test_several_photographs_in_one_picture_are_named_as_such(score, small, layout):
    other = small[:, ::-1]
    if layout == "one blurred":
        other = np.asarray(Image.fromarray(other).filter(ImageFilter.GaussianBlur(20)))
    gap = np.zeros((len(small), 200 if layout == "apart" else 0, 3), np.uint8)
    picture = np.vstack([other, small]) if layout == "above" else np.hstack([other, gap, small])
    if layout == "on white":
        picture[picture.max(axis=2) < 20] = 255
    result = score(np.vstack([picture, picture]) if layout == "four" else picture)
    assert (result.status, result.reason) == ("ungradable", SEVERAL)


def test_one_field_cut_to_a_strip_is_one_photograph(score, small):
    assert score(small[100:360]).status == "scored"
