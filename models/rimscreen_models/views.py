"""The square views of a picture that the networks look at, and the way back from them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.floating]

VIEW_SIZE = 192
CROP_DISCS = 1.8  # the side of EffUnet's crop, in disc diameters
WIDE_SIZE, WIDE_DISCS = 154, 2.6  # the same for the wide network


@dataclass(frozen=True)
class View:
    """A square of a picture, by its centre and side in the picture's pixels."""

    x: float
    y: float
    side: float

    @classmethod
    def around(cls, points: Floats, margin: float = 1.0) -> "View":
        low, high = points.min(axis=0), points.max(axis=0)
        x, y = (low + high) / 2
        return cls(float(x), float(y), float((high - low).max() * margin))

    @classmethod
    def of_disc(cls, disc: Floats, discs: float = CROP_DISCS) -> "View":
        x, y = (disc.min(axis=0) + disc.max(axis=0)) / 2
        return cls(float(x), float(y), float(np.ptp(disc, axis=0).mean() * discs))

    def to_picture(self, points: Floats, size: int) -> Floats:
        return np.asarray((points / size - 0.5) * self.side + (self.x, self.y))

    def cut(self, pixels: Pixels, size: int = VIEW_SIZE, turn: Floats | None = None) -> Pixels:
        """The view at `size` pixels, black past the picture's edge. `turn` is a 2 x 2 distortion."""
        step = (np.eye(2) if turn is None else turn) * self.side / size
        centre = np.array([self.x, self.y])
        reach = np.abs(step).sum(axis=1) * (size / 2 + 2) + 2
        low = np.maximum(centre - reach, 0).astype(int)
        high = np.maximum(centre + reach, 0).astype(int)
        part = pixels[low[1] : high[1], low[0] : high[0]]
        if not part.size:
            return np.zeros((size, size, *pixels.shape[2:]), np.uint8)
        extent = np.array(part.shape[1::-1])
        if self.side > 1.2 * size:  # warping alone would alias
            part = shrink(part, size / self.side)
        scale = np.array(part.shape[1::-1]) / extent
        origin = (centre - low + step @ np.full(2, 0.5 - size / 2)) * scale - 0.5
        matrix = np.column_stack([step * scale[:, None], origin])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(part, matrix, (size, size), flags=flags), np.uint8)


def shrink(pixels: Pixels, scale: float) -> Pixels:
    height, width = pixels.shape[:2]
    target = (max(round(width * scale), 1), max(round(height * scale), 1))
    # Halving is several times quicker than averaging over an odd area.
    while pixels.shape[1] >= 2 * target[0] and pixels.shape[0] >= 2 * target[1]:
        half = (pixels.shape[1] // 2, pixels.shape[0] // 2)
        pixels = np.asarray(cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR), np.uint8)
    return np.asarray(cv2.resize(pixels, target, interpolation=cv2.INTER_AREA), np.uint8)


def find_field(pixels: Pixels) -> Floats | None:
    """The outline of the coloured part: the retina, without any black, grey or white surround."""
    small = shrink(pixels, min(1.0, 256 / max(pixels.shape[:2])))
    red, green, blue = cv2.split(small)
    chroma = cv2.subtract(cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue))
    coloured = (chroma > max(5.0, 0.08 * float(np.percentile(chroma, 95)))).astype(np.uint8)
    opened = cv2.morphologyEx(coloured, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    blobs, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(blob) for blob in blobs]
    if not blobs or max(areas) < 0.01 * chroma.size:
        return None
    # A band of flare or shadow can split the field in two.
    parts = [blob for blob, area in zip(blobs, areas, strict=True) if area > 0.05 * max(areas)]
    hull = cv2.convexHull(np.concatenate(parts))[:, 0] + 0.5
    hull += 0.5 * np.sign(hull - hull.mean(axis=0))
    return np.asarray(hull * np.array(pixels.shape[1::-1]) / small.shape[1::-1])
