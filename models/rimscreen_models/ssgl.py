"""SSGL: vCDR with no cup outline, by rebuilding a disc from reference discs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from rimscreen_models.results import Eye, Record
from rimscreen_models.views import Floats, Pixels, View

SIZE = 40
RANK = 24
GROUP_EDGES = 0.4 + 0.025 * np.arange(1, 15)

_AXIS = (np.arange(SIZE) + 0.5) / SIZE * 2 - 1
_ACROSS, _DOWN = np.meshgrid(_AXIS, _AXIS)
_IN_DISC = np.hypot(_ACROSS, _DOWN) <= 1
_WIDEST_VESSEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21))
_SURFACE = np.stack([_ACROSS**2, _ACROSS, _DOWN**2, _DOWN, np.ones_like(_DOWN)], axis=-1)


class Penalties(Record):
    """The weights of equation 3's terms."""

    similarity: float = 500.0
    sparsity: float = 0.01
    group: float = 0.05


@dataclass(frozen=True)
class Patch:
    """A disc as a right eye's, without vessels, with zero mean and unit norm."""

    shades: Floats
    curvature: Floats  # equation 6's a1 and a3


def patch_of(pixels: Pixels, disc: Floats, eye: Eye) -> Patch:
    view = View.around(disc)
    stretch = np.diag(np.ptp(disc, axis=0) / view.side * (1 if eye == "R" else -1, 1))
    close_up = view.cut(pixels, 2 * SIZE, stretch)
    vessels = _vessels(close_up[..., 1])
    grey = close_up.astype(np.float32) @ np.ones(3, np.float32)
    shades = np.asarray(cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA), np.float32)
    hidden = cv2.resize(vessels, (SIZE, SIZE), interpolation=cv2.INTER_AREA) > 64
    shades = balance(inpaint(shades, hidden))
    shades -= shades[_IN_DISC].mean()
    shades /= np.linalg.norm(shades[_IN_DISC]) + 1e-6
    clear = _IN_DISC & ~hidden
    return Patch(shades[_IN_DISC], np.linalg.lstsq(_SURFACE[clear], shades[clear])[0][[0, 2]])


def _vessels(green: Pixels) -> Pixels:
    """Narrow dark lines, by morphology in place of the paper's vessel network."""
    depth = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, _WIDEST_VESSEL)
    # Otsu's level alone leaves the vessels' edges, which inpainting would smear back in.
    level = 0.6 * cv2.threshold(depth, 0, 255, cv2.THRESH_OTSU)[0]
    return np.asarray(cv2.dilate((depth > level).astype(np.uint8) * 255, np.ones((3, 3), np.uint8)), np.uint8)


def inpaint(shades: Floats, hidden: NDArray[np.bool_]) -> Floats:
    """Harmonic inpainting: each hidden pixel settles at the mean of its four neighbours."""
    neighbours = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4
    shades = shades.copy()
    for _ in range(40):
        np.copyto(shades, cv2.filter2D(shades, -1, neighbours), where=hidden)
    return shades


def balance(shades: Floats) -> Floats:
    """Equation 5: take out the slope of the light from left to right."""
    margin = SIZE // 10
    gap = shades[:, :margin].mean() - shades[:, -margin:].mean()
    return np.asarray(shades + (np.arange(SIZE) - SIZE / 2) / (SIZE - margin) * gap)


@dataclass(frozen=True)
class References:
    """Reference discs as coordinates in a low-rank basis, too coarse to show anyone's eye."""

    basis: Floats  # (RANK, pixels)
    coordinates: Floats  # (references, RANK)
    curvatures: Floats
    vcdrs: Floats

    @classmethod
    def fit(cls, patches: Sequence[Patch], vcdrs: Sequence[float]) -> "References":
        shades = np.array([patch.shades for patch in patches])
        basis = np.linalg.svd(shades, full_matrices=False)[2][:RANK]
        return cls(basis, shades @ basis.T, np.array([patch.curvature for patch in patches]), np.array(vcdrs))

    @classmethod
    def load(cls, path: Path) -> "References":
        with np.load(path) as stored:
            return cls(**{name: stored[name].astype(float) for name in stored})

    def save(self, path: Path) -> None:
        np.savez(path, **{name: array.astype(np.float16) for name, array in vars(self).items()})

    def estimate(self, patch: Patch, penalties: Penalties) -> float | None:
        cost = np.linalg.norm(self.curvatures - patch.curvature, axis=1)
        groups = np.searchsorted(GROUP_EDGES, self.vcdrs)
        weights = solve(self.coordinates, self.basis @ patch.shades, cost, groups, penalties)
        if weights.sum() < 0.1:  # no reference resembles this disc, and equation 1 would divide by nothing
            return None
        return float(np.clip(self.vcdrs @ weights / weights.sum(), 0, 1))


def solve(
    references: Floats,
    target: Floats,
    cost: Floats,
    groups: NDArray[np.intp],
    penalties: Penalties,
    tolerance: float = 1e-4,
) -> Floats:
    """Minimise equation 3, with every ψ equal to 1, by ADMM. Each row of `references` is a disc."""
    step = 0.7
    diagonal = penalties.similarity * cost**2 + step
    scaled = references / diagonal[:, None]
    # Woodbury's identity: the system to solve is of the basis's size, not the references'.
    correction = scaled @ np.linalg.inv(np.eye(references.shape[1]) + references.T @ scaled)
    pull = references @ target
    weights, debt = np.zeros(len(references)), np.zeros(len(references))
    for _ in range(5000):
        right = pull + step * (weights - debt)
        smooth = right / diagonal - correction @ (right @ scaled)
        relaxed = 1.6 * smooth - 0.6 * weights + debt
        limit = penalties.sparsity / (2 * step)
        sparse = relaxed - relaxed.clip(-limit, limit)
        norms = np.sqrt(np.bincount(groups, sparse**2)) + 1e-12
        previous, weights = weights, sparse * np.maximum(1 - penalties.group / (2 * step) / norms, 0)[groups]
        debt = relaxed - weights
        if max(np.abs(smooth - weights).max(), np.abs(weights - previous).max()) < tolerance:
            break
    return weights
