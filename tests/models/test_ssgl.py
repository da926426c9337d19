import cv2
import numpy as np
import pytest

from rimscreen_models import ssgl
from rimscreen_models.ssgl import Penalties, References
from tests.models.shapes import ellipse


@pytest.mark.parametrize("without", [None, "similarity", "sparsity", "group"])
@pytest.mark.parametrize("seed", range(3))
def test_the_solver_meets_the_optimality_conditions(seed, without):
    rng = np.random.default_rng(seed)
    references, target = rng.normal(size=(60, 12)) / 3.5, rng.normal(size=12) / 3.5
    cost, groups = rng.uniform(0, 0.05, 60), rng.integers(15, size=60)
    penalties = Penalties(**{"sparsity": 0.05, "group": 0.2} | ({without: 0} if without else {}))
    weights = ssgl.solve(references, target, cost, groups, penalties, tolerance=1e-11)

    slope = 2 * references @ (weights @ references - target) + 2 * penalties.similarity * cost**2 * weights
    assert weights.any()
    for members in (groups == group for group in np.unique(groups)):
        own, pull = weights[members], slope[members]
        if own.any():
            stationary = (
                pull + penalties.sparsity * np.sign(own) + penalties.group * own / np.linalg.norm(own)
            )
            assert stationary[own != 0] == pytest.approx(0, abs=1e-6)
            assert (np.abs(pull[own == 0]) <= penalties.sparsity + 1e-6).all()
        else:
            assert np.linalg.norm(np.maximum(np.abs(pull) - penalties.sparsity, 0)) <= penalties.group + 1e-6


def drawn_patch(vcdr, vessels=0):
    y, x = np.mgrid[:200, :200]
    shades = 120 + 90 / (1 + np.exp((np.hypot(x - 100, y - 100) - 80 * vcdr) / 5))
    for place in range(vessels):
        cv2.line(shades, (50 + 45 * place, 0), (70 + 35 * place, 199), 60, 7)
    return ssgl.patch_of(np.dstack([shades] * 3).astype(np.uint8), ellipse(80, 80, 100, 100), "R")


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    path = tmp_path_factory.mktemp("ssgl") / "ssgl.npz"
    vcdrs = np.linspace(0.25, 0.9, 40)
    References.fit([drawn_patch(vcdr) for vcdr in vcdrs], vcdrs).save(path)
    return References.load(path)


@pytest.mark.parametrize("vcdr", [0.35, 0.55, 0.75])
def test_it_reads_a_cup_behind_vessels(references, vcdr):
    assert references.estimate(drawn_patch(vcdr, vessels=3), Penalties()) == pytest.approx(vcdr, abs=0.04)


def test_a_disc_like_no_reference_gets_no_estimate(references):
    flat = ssgl.patch_of(np.full((200, 200, 3), 99, np.uint8), ellipse(80, 80, 100, 100), "R")
    assert references.estimate(flat, Penalties()) is None


def test_inpainting_restores_a_slope_and_balancing_removes_it():
    slope = np.tile(np.arange(ssgl.SIZE, dtype=np.float32), (ssgl.SIZE, 1))
    hidden = np.zeros(slope.shape, bool)
    hidden[5:30, 12:16] = True
    assert ssgl.inpaint(slope * ~hidden, hidden) == pytest.approx(slope, abs=0.5)
    assert np.ptp(ssgl.balance(slope)) < 1e-4
