"""Whether a disc can be measured and, if not, what the photographer should do about it."""

import cv2
import numpy as np

from rimscreen_models.inspection import Inspection, Look, sigmoid
from rimscreen_models.views import Floats, Pixels, View

NOT_COLOUR = (
    "The picture is grey, as red-free, infrared and angiogram pictures are. Send a colour photograph."
)
NOT_FUNDUS = "This is not a colour fundus photograph."
FALSE_COLOUR = "The colours are not a retina's: red and blue may be swapped. Export it in true colour."
WIDEFIELD = "The disc is too small a part of this widefield picture. Send a 30° to 60° colour photograph."
TOO_SMALL = "The picture has too few pixels across the disc. Send it at full size."
TOO_DARK = "The picture is too dark. Retake it with more flash, or after the pupil has widened."
WASHED_OUT = "The disc is washed out. Retake the photograph with less flash."
BLURRED = "The disc is too blurred or hazy to read. Refocus, clean the lens and retake the photograph."
NO_DISC = "No optic disc is in view. Retake the photograph with the disc near the centre."
CUT_OFF = "Part of the disc is cut off. Retake the photograph with the disc nearer the centre."

DARK = 22  # of 255, in the brightest channel
FEWEST_PIXELS = 30
MOST_AT_EDGE = 0.18
FAINTEST_VESSELS = 2.2  # grey levels; below this, a disc behind a cataract shows no cup


def reason_ungradable(inspection: Inspection) -> str | None:
    overview = inspection.overview[::3, ::3]
    if np.percentile(overview.max(axis=2), 99.5) < DARK:
        return TOO_DARK
    washed_out = np.median(overview[16:48, 16:48].min(axis=2)) > 200
    if inspection.field is None and washed_out and inspection.fundus > 0:
        return WASHED_OUT
    if inspection.field is None:
        return NOT_COLOUR if inspection.fundus > 0 else NOT_FUNDUS
    look = inspection.look
    red, _, blue = np.median(overview[16:48, 16:48], axis=(0, 1))
    if inspection.fundus < 0:
        return FALSE_COLOUR if blue > 1.5 * red and look and look.readable > 0 else NOT_FUNDUS
    if look and look.outlines and look.readable > 0:
        return _fault_of_disc(inspection, look)
    if red < 2 * DARK:
        return TOO_DARK
    if washed_out:
        return WASHED_OUT
    return BLURRED if inspection.disc_chance > 0.5 else NO_DISC


def _fault_of_disc(inspection: Inspection, look: Look) -> str | None:
    assert look.outlines and inspection.field is not None
    disc = np.array(look.outlines.disc)
    view = View.around(disc)
    close_up = view.cut(inspection.pixels, 64)[6:58, 6:58].reshape(-1, 3)
    red, green, blue = np.median(close_up, axis=0)
    if share_at_edge(disc, inspection.field) > MOST_AT_EDGE:
        return CUT_OFF
    if np.percentile(close_up.max(axis=1), 95) < DARK:
        return TOO_DARK
    if np.mean(close_up[:, 1] > 250) > 0.8:
        return WASHED_OUT
    if blue > 1.08 * red or green > 1.4 * red:
        return FALSE_COLOUR
    if view.side < inspection.view.side / 22:
        return WIDEFIELD
    if view.side < FEWEST_PIXELS:
        return TOO_SMALL
    if vessel_depth(look.crop) < FAINTEST_VESSELS:
        return BLURRED if green > 2 * DARK else TOO_DARK
    return None


def vessel_depth(crop: Pixels) -> float:
    """How much darker the vessels on the disc are than the tissue beside them."""
    green = cv2.GaussianBlur(crop[24:-24, 24:-24, 1].astype(np.float32), (0, 0), 1.5)
    depth = cv2.morphologyEx(
        green, cv2.MORPH_BLACKHAT, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21))
    )
    return float(np.percentile(depth[24:-24, 24:-24], 90))


def share_at_edge(disc: Floats, field: Floats) -> float:
    """How much of the outline runs along the field's edge or past it: a cut disc's may do either."""
    near, edge = 0.015 * View.around(disc).side, field.astype(np.float32)
    at_edge = [cv2.pointPolygonTest(edge, point, True) < near for point in disc.tolist()]
    height = (disc[:, 1] - disc[:, 1].mean()) / (np.ptp(disc[:, 1]) / 2)
    return float(np.average(at_edge, weights=0.75 + 0.5 * height**2))  # the poles matter most


def quality_of(inspection: Inspection, gradable: bool) -> float:
    """The locator's view of the whole picture, marked down as the disc gets harder to read."""
    readable = sigmoid(inspection.look.readable) if inspection.look else 0.0
    return float(sigmoid(inspection.quality) * (readable if gradable else 0.25 * readable))
