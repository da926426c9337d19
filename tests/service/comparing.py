"""A returning patient's photographs, and the workers' comparing of them."""

import io
from functools import cache

import numpy as np
import sqlalchemy as sa
from PIL import Image

from rimscreen.core.jobs import any_due
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.comparisons import ComparisonJob
from rimscreen_workers.compare import compare_visits
from tests.service.photographs import fundus

TURN, ZOOM = 5, 1.2  # by which the other camera differs


@cache
def by_another_camera(eye):
    """The eye of `fundus`, larger, tilted and in other colours."""
    image = Image.open(io.BytesIO(fundus(eye))).rotate(TURN, Image.Resampling.BICUBIC)
    pixels = np.asarray(image.resize((round(700 * ZOOM),) * 2)) * (0.85, 0.95, 0.8)
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()


def compare(clinic):
    """Does what workers would, until no comparison waits."""
    for _ in range(20):
        compare_visits(clinic.programme, clinic.analyser)
        with clinic.database.read() as db:
            if not any_due(db, ComparisonJob):
                return
    raise AssertionError("Comparisons still wait")


def set_cup(clinic, photograph_id, ratio, quality=0.9):
    """Whatever the model saw."""
    with clinic.database.write() as db:
        analysis = db.scalars(sa.select(Analysis).filter_by(photograph_id=photograph_id)).one()
        disc = np.array(analysis.reading["disc"]["outlines"]["disc"])
        cup = disc.mean(axis=0) + ratio * (disc - disc.mean(axis=0))
        outlines = {"disc": disc.tolist(), "cup": cup.tolist()}
        analysis.reading = analysis.reading | {"disc": analysis.reading["disc"] | {"outlines": outlines}}
        analysis.quality = quality
