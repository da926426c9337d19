import numpy as np
import pytest
from PIL import Image
from skimage import data

from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import Bundle
from rimscreen_models.scorer import Scorer


@pytest.fixture(scope="session")
def retina():
    """scikit-image's CC0 photograph of a left eye."""
    return data.retina()


@pytest.fixture(scope="session")
def fundus(shared_data):
    """A camera's photograph of a right eye, whose cup is wider than it is tall."""
    return np.asarray(Image.open(shared_data / "camera" / "origa-009.jpg").reduce(2))


@pytest.fixture(scope="session")
def scorer():
    return Scorer()


@pytest.fixture(scope="session")
def analyser(scorer) -> Analyser:
    return scorer.analyser


@pytest.fixture(scope="session")
def bundle():
    return Bundle.load()


@pytest.fixture(scope="session")
def score(scorer, tmp_path_factory):
    """Score bytes or pixels as a file of the given name."""

    def run(content, name="photo"):
        path = tmp_path_factory.mktemp("score") / name
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            Image.fromarray(np.ascontiguousarray(content)).save(path, "BMP")
        return scorer.score(path)

    return run


@pytest.fixture(scope="session")
def same_as_clean(score, fundus):
    clean = score(fundus)

    def check(result):
        assert (result.status, result.eye) == ("scored", "R"), result.reason
        assert result.assessment.profile.vcdr == pytest.approx(clean.assessment.profile.vcdr, abs=0.03)
        assert result.assessment.profile.hcdr == pytest.approx(clean.assessment.profile.hcdr, abs=0.04)

    return check
