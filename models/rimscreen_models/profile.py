"""The geometry of a disc and its cup. Conventions are at the top of `results`."""

import numpy as np

from rimscreen_models.results import DIRECTIONS, Eye, Outlines, Profile
from rimscreen_models.views import Floats


def measure(outlines: Outlines, eye: Eye) -> Profile:
    disc, cup = (np.reshape(points, (-1, 2)) for points in (outlines.disc, outlines.cup))
    disc_area = area(disc)
    if disc_area < 1:
        raise ValueError("The disc's outline encloses nothing.")
    if area(cup) < 1e-6 * disc_area:
        cup = cup[:0]
    centre = centroid(cup if len(cup) else disc)
    rays = ray_directions(eye)
    disc_radii = _reach(disc, centre, rays)
    if not (disc_radii > 0).all():
        raise ValueError("The cup must lie inside the disc.")
    cup_radii = np.minimum(_reach(cup, centre, rays), disc_radii)
    hcdr, vcdr = np.minimum(np.ptp(cup, axis=0) / np.ptp(disc, axis=0), 1) if len(cup) else (0.0, 0.0)
    rim = (disc_radii - cup_radii) / (2 * np.sqrt(disc_area / np.pi))
    narrowest = int(rim.argmin())
    clockwise = np.degrees(np.arctan2(rays[narrowest, 0], -rays[narrowest, 1])).round()
    hour = round(clockwise / 30) % 12 or 12
    return Profile(
        eye=eye,
        centre=tuple(centre),
        vcdr=vcdr,
        hcdr=hcdr,
        cdar=min(area(cup) / disc_area, 1),
        cdr=(cup_radii / disc_radii).tolist(),
        rim=rim.tolist(),
        narrowest_rim=rim[narrowest],
        narrowest_direction=DIRECTIONS[narrowest],
        narrowest_clock_hour=hour,
    )


def ray_directions(eye: Eye) -> Floats:
    """A unit vector, in photograph coordinates, for each of `DIRECTIONS`."""
    angles = np.radians(DIRECTIONS)
    return np.column_stack([np.cos(angles) * (-1 if eye == "R" else 1), -np.sin(angles)])


def area(polygon: Floats) -> float:
    return abs(float(_cross(polygon, np.roll(polygon, -1, axis=0)).sum())) / 2


def centroid(polygon: Floats) -> Floats:
    following = np.roll(polygon, -1, axis=0)
    weights = _cross(polygon, following)
    return np.asarray(weights @ (polygon + following) / (3 * weights.sum()))


def _cross(a: Floats, b: Floats) -> Floats:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])


def _reach(polygon: Floats, centre: Floats, rays: Floats) -> Floats:
    """How far each ray goes before it last crosses the polygon; 0 if it never does."""
    starts = polygon - centre
    edges = np.roll(starts, -1, axis=0) - starts
    with np.errstate(divide="ignore", invalid="ignore"):
        slant = _cross(rays[:, None], edges)
        distance = _cross(starts, edges) / slant
        along = _cross(starts, rays[:, None]) / slant
    return np.asarray(np.where((along >= -1e-9) & (along <= 1 + 1e-9), distance, 0).max(axis=1, initial=0))
