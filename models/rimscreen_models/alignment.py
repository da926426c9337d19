"""Laying one photograph of an eye over another, by the vessels round the disc.

The discs' outlines only say where to look and at what scale, so two cameras give alike views. No two eyes
have the same vessels, so an alignment also shows that the two photographs are of one eye.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from rimscreen_models.pictures import Picture
from rimscreen_models.results import Outlines, Record
from rimscreen_models.views import Floats, Pixels, View

SIZE, DISCS = 448, 5.6  # the view's side, in pixels and in disc diameters
DISC = SIZE / DISCS  # a disc's diameter in the view
MOST_LANDMARKS = 1200
BLACK = 12  # of 255
DISTINCT = 0.9  # a match is at most this share as unlike as the next best
SLACK = 3.0  # pixels of the view by which a match may miss
FEWEST_MATCHES = 12
MOST_SHIFT, MOST_ZOOM = 0.5, 1.6  # by which the discs may then differ: in diameters, and as a factor

Matrix = tuple[float, float, float, float, float, float]


class Overlay(Record):
    """How to draw the earlier photograph in the later one's coordinates and colours."""

    matrix: Matrix  # as SVG has it: x' = a x + c y + e, and y' = b x + d y + f
    tones: list[tuple[float, float]]  # a slope and an intercept for red, green and blue, from 0 to 1

    def carry(self, outlines: Outlines) -> Outlines:
        matrix = np.reshape(self.matrix, (3, 2))
        disc, cup = (
            (np.reshape(points, (-1, 2)) @ matrix[:2] + matrix[2]).tolist()
            for points in (outlines.disc, outlines.cup)
        )
        return Outlines(disc=disc, cup=cup)


@dataclass(frozen=True)
class Landmarks:
    to_photograph: Floats  # 3 x 3, from the view's pixels
    points: NDArray[np.float32]
    descriptors: NDArray[np.float32]
    colour: Floats  # the mean and the spread of red, green and blue, at the disc and just round it


def landmarks_of(picture: Picture, outlines: Outlines) -> Landmarks:
    view = View.of_disc(np.array(outlines.disc) / picture.scale, DISCS)
    pixels = view.cut(picture.pixels, SIZE)
    lit = (pixels.max(axis=2) > BLACK).astype(np.uint8)
    # The edge of the field is the camera's, and alike in every eye.
    inside = cv2.erode(lit, np.ones((15, 15), np.uint8))
    sift = cv2.SIFT.create(MOST_LANDMARKS, contrastThreshold=0.01, enable_precise_upscale=True)
    keypoints, found = sift.detectAndCompute(_vessels(pixels, lit), inside)
    descriptors = np.zeros((0, 128), np.float32) if found is None else np.asarray(found, np.float32)

    step, (left, top) = view.side / SIZE, view.to_picture(np.full(2, 0.5), SIZE)
    near = slice(round(SIZE / 2 - DISC), round(SIZE / 2 + DISC))
    return Landmarks(
        np.diag([*picture.scale, 1]) @ np.array([[step, 0, left], [0, step, top], [0, 0, 1]]),
        np.array([one.pt for one in keypoints], np.float32).reshape(-1, 2),
        np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1)),
        np.hstack(cv2.meanStdDev(pixels[near, near], mask=lit[near, near])) / 255,
    )


def align(later: Landmarks, earlier: Landmarks) -> Overlay | None:
    """None if their vessels do not match."""
    matrix, matches = fit(later, earlier)
    if matrix is None or matches < FEWEST_MATCHES:
        return None
    whole = later.to_photograph @ np.vstack([matrix, (0, 0, 1)]) @ np.linalg.inv(earlier.to_photograph)
    slopes = np.clip(later.colour[:, 1] / np.maximum(earlier.colour[:, 1], 1e-3), 0.5, 2)
    tones = np.column_stack([slopes, later.colour[:, 0] - slopes * earlier.colour[:, 0]])
    return Overlay(matrix=whole[:2].T.ravel().round(6).tolist(), tones=tones.round(3).tolist())


def fit(later: Landmarks, earlier: Landmarks) -> tuple[Floats | None, int]:
    """The map from the earlier view to the later, and at how many separate places it holds."""
    source, target = _matches(earlier, later)
    if len(source) < 3:
        return None, 0
    matrix, agree = cv2.estimateAffinePartial2D(
        source, target, ransacReprojThreshold=SLACK, maxIters=5000, confidence=0.999
    )
    if matrix is None:
        return None, 0
    centre = np.full(2, SIZE / 2)
    zoom, shift = np.hypot(*matrix[0, :2]), np.linalg.norm(matrix @ (*centre, 1) - centre)
    if not (1 / MOST_ZOOM < zoom < MOST_ZOOM and shift < MOST_SHIFT * DISC):
        return None, 0
    places = len(np.unique(target[agree.ravel() > 0] // 8, axis=0))
    return _refined(np.asarray(matrix), source, target), places


def _vessels(pixels: Pixels, lit: Pixels) -> Pixels:
    """The green channel over its local brightness, in which exposure and camera count for little."""
    green, seen = cv2.GaussianBlur(pixels[..., 1].astype(np.float32), (0, 0), 0.8), lit.astype(np.float32)
    around = cv2.blur(green * seen, (33, 33)) / np.maximum(cv2.blur(seen, (33, 33)), 1e-3)
    relative = (green - around) / (around + 8) * seen
    contrast = np.sqrt(np.maximum(cv2.blur(relative**2, (65, 65)), 0)) + 0.01
    return np.asarray(np.clip(128 + 40 * relative / contrast, 0, 255), np.uint8)


def _matches(one: Landmarks, other: Landmarks) -> tuple[Floats, Floats]:
    """Pairs of points that are each other's best likeness, among those about as far from the disc."""
    if min(len(one.points), len(other.points)) < 2:
        return one.points[:0], other.points[:0]
    radii, other_radii = (np.linalg.norm(each.points - SIZE / 2, axis=1) for each in (one, other))
    likeness = one.descriptors @ other.descriptors.T
    likeness *= np.abs(radii[:, None] - other_radii) < MOST_SHIFT * DISC + 0.3 * radii[:, None]
    rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
    mutual, first = likeness.argmax(axis=0)[best] == rows, likeness[rows, best]
    likeness[rows, best] = 0
    kept = mutual & (1 - first < DISTINCT**2 * (1 - likeness.max(axis=1)))
    return one.points[kept], other.points[best[kept]]


def _refined(matrix: Floats, source: Floats, target: Floats) -> Floats:
    """The retina is curved, so no flat map fits all of it. This one is closest at the disc."""
    source = np.column_stack([source, np.ones(len(source))])
    nearness = np.exp(-((np.linalg.norm(target - SIZE / 2, axis=1) / (2 * DISC)) ** 2))
    # Four light anchors keep it from shearing where the matches are few, or lie along one vessel.
    anchors = np.column_stack([SIZE / 2 + DISC * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]), np.ones(4)])
    starts, ends = np.vstack([source, anchors]), np.vstack([target, anchors @ matrix.T])
    for _ in range(3):
        close = np.linalg.norm(source @ matrix.T - target, axis=1) < SLACK
        weights = np.append(nearness * close, np.full(4, 0.5))[:, None]
        matrix = np.linalg.lstsq(starts * weights, ends * weights)[0].T
    return matrix
