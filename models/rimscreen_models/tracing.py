"""Between probability maps, sub-pixel outlines and masks."""

import cv2
import numpy as np

from rimscreen_models.results import Outlines
from rimscreen_models.views import Floats, Pixels

POINTS = 96
RIM, CUP = 1, 2


def trace(chance: Floats) -> Floats | None:
    """The outline, at one half, of the map's strongest blob, as evenly turned rays from its centre."""
    count, labels = cv2.connectedComponents((chance > 0.5).astype(np.uint8))
    if count < 2:
        return None
    strongest = 1 + np.bincount(labels.ravel(), chance.ravel() ** 2)[1:].argmax()
    blob = (labels == strongest).astype(np.uint8)
    edges, _ = cv2.findContours(blob, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    centre = np.argwhere(blob).mean(axis=0)[::-1]
    own = (chance * cv2.dilate(blob, np.ones((5, 5), np.uint8))).astype(np.float32)

    angles = np.linspace(0, 2 * np.pi, POINTS, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    step = 0.5
    radii = np.arange(0, np.linalg.norm(edges[0][:, 0] - centre, axis=1).max() + 4, step)
    grid = (centre + rays[:, None] * radii[:, None]).astype(np.float32)
    along = np.asarray(cv2.remap(own, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR))
    along[:, 0], along[:, -1] = np.maximum(along[:, 0], 0.51), 0
    last = len(radii) - 1 - (along[:, ::-1] > 0.5).argmax(axis=1)
    inside, outside = along[np.arange(POINTS), last], along[np.arange(POINTS), last + 1]
    radius = (last + (inside - 0.5) / (inside - outside)) * step
    return np.asarray(centre + 0.5 + rays * radius[:, None])


def smooth(outline: Floats, harmonics: int) -> Floats:
    """The outline without ripples finer than that harmonic."""
    spectrum = np.fft.rfft(outline, axis=0)
    spectrum[harmonics + 1 :] = 0
    return np.fft.irfft(spectrum, len(outline), axis=0)


def outlines_of(mask: Pixels) -> Outlines | None:
    """The outlines of a mask of 0 background, 1 rim and 2 cup."""
    disc, cup = (trace((mask >= level).astype(np.float32)) for level in (RIM, CUP))
    return None if disc is None else Outlines(disc=disc.tolist(), cup=[] if cup is None else cup.tolist())


def mask_of(outlines: Outlines, width: int, height: int) -> Pixels:
    mask = np.zeros((height, width), np.uint8)
    for points, level in ((outlines.disc, RIM), (outlines.cup, CUP)):
        if points:
            _fill(mask, np.array(points), level)
    return mask


def _fill(mask: Pixels, polygon: Floats, level: int) -> None:
    # fillPoly takes every pixel that the edge touches, which fattens a small disc. So draw it finer.
    fine = max(1, min(8, int(1500 / max(np.ptp(polygon, axis=0).max(), 1))))
    low = np.clip(np.floor(polygon.min(axis=0)), 0, None).astype(int)
    high = np.clip(np.ceil(polygon.max(axis=0)), 0, None).astype(int)
    part = mask[low[1] : high[1], low[0] : high[0]]
    if part.size:
        drawn = np.zeros((part.shape[0] * fine, part.shape[1] * fine), np.uint8)
        cv2.fillPoly(drawn, [np.rint((polygon - low) * fine - 0.5).astype(np.int32)], 255)
        part[cv2.resize(drawn, part.shape[::-1], interpolation=cv2.INTER_AREA) > 127 + 64 // fine] = level
