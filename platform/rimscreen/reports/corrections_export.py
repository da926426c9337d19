"""Corrected outlines as a labelled set for `recalibrate`: a ZIP, streamed, with no name in it."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from PIL import Image
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.objects import Objects
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway.pictures import find_picture
from rimscreen.records.outlines import turn
from rimscreen.records.research import MAY_SERVE_RESEARCH
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import Correction, Grade, Grading
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.views.shown import note_view, showing
from rimscreen_models.results import Eye, Outlines, Refused
from rimscreen_models.retinas import retina_jpeg
from rimscreen_models.tracing import mask_of


@dataclass(frozen=True)
class Corrected:
    photograph_id: int
    sha256: str
    eye: Eye | None
    study_id: int
    patient_id: int | None
    outlines: object
    turned: bool
    width: int
    height: int


def export_corrections(programme: Programme, user: User) -> Iterator[bytes]:
    with showing(programme, user) as db:
        photographs = corrected_photographs(db, user)
        note_view(db, "corrections_exported", study_ids=sorted({one.study_id for one in photographs}))
    return labelled_set(programme.objects, (one for one in photographs if _still_allowed(programme, one)))


def _still_allowed(programme: Programme, one: Corrected) -> bool:
    """A download may take long, and a patient may opt out meanwhile."""
    with programme.database.read() as db:
        return db.scalar(sa.select(Study.id).where(Study.id == one.study_id, MAY_SERVE_RESEARCH)) is not None


def corrected_photographs(db: Session, user: User) -> list[Corrected]:
    """Of studies whose outcome is final, the last outlines that one of their graders drew and kept."""
    kept = sa.select(sa.func.max(Correction.id)).group_by(Correction.photograph_id, Correction.grader_id)
    graded = sa.exists().where(Grade.study_id == Correction.study_id, Grade.grader_id == Correction.grader_id)
    rows = db.execute(
        sa.select(
            Photograph.id,
            Photograph.sha256,
            Placement.eye,
            Study.id,
            Study.patient_id,
            Correction.outlines,
            Correction.turned,
            Analysis.reading["width"].as_integer(),
            Analysis.reading["height"].as_integer(),
        )
        .select_from(Correction)
        .join(Analysis, Analysis.id == Correction.analysis_id)
        .join(Photograph, Photograph.id == Correction.photograph_id)
        .join(Photograph.placement)
        .join(Study, Study.id == Placement.study_id)
        .join(Grading, (Grading.study_id == Study.id) & (Grading.round_number == Study.round_number))
        .where(Correction.id.in_(kept), Correction.outlines.is_not(None) | Correction.overrules, graded)
        .where(Grading.stage == "closed", Study.state == "ready", at_sites_of(user, Study.site_id))
        .where(MAY_SERVE_RESEARCH)
        .order_by(Correction.id)
    )
    latest = {row[0]: Corrected(*row) for row in rows}
    return [one for one in latest.values() if one.outlines]  # an arbitrator may have gone back to the model's


class _Pipe(io.RawIOBase):
    """Holds what has been written until it is taken."""

    def __init__(self) -> None:
        self.held = bytearray()

    def write(self, data: Any) -> int:
        self.held += data
        return len(data)

    def take(self) -> bytes:
        taken, self.held = bytes(self.held), bytearray()
        return taken


def _retina_of(objects: Objects, one: Corrected) -> bytes | None:
    """None if the store has lost it, or it has been erased since the export began."""
    with suppress(NotFound, Refused):
        if picture := find_picture(objects, one.sha256, "view"):
            return retina_jpeg(picture, one.turned)
    return None


def labelled_set(objects: Objects, photographs: Iterable[Corrected]) -> Iterator[bytes]:
    pipe, labels, lost = _Pipe(), io.StringIO(), []
    writer = csv.writer(labels)
    writer.writerow(["file", "patient", "eye"])
    with zipfile.ZipFile(pipe, "w") as archive:
        for one in photographs:
            if not (jpeg := _retina_of(objects, one)):
                lost.append(
                    f"Photograph {one.photograph_id} of study {one.study_id} is missing or damaged.\n"
                )
                continue
            outlines = Outlines.model_validate(one.outlines)
            if one.turned:
                outlines = turn(outlines, one.width, one.height)
            width, height = Image.open(io.BytesIO(jpeg)).size
            mask = mask_of(outlines.scaled(width / one.width, height / one.height), width, height)
            archive.writestr(f"corrections/images/{one.photograph_id}.jpg", jpeg)
            with archive.open(f"corrections/masks/{one.photograph_id}.png", "w") as file:
                Image.fromarray(mask).save(file, "PNG", compress_level=1)
            person = f"p{one.patient_id}" if one.patient_id else f"s{one.study_id}"
            writer.writerow([f"{one.photograph_id}.jpg", person, one.eye])
            yield pipe.take()
        archive.writestr("corrections/labels.csv", labels.getvalue())
        if lost:
            archive.writestr("corrections/left-out.txt", "".join(lost))
    yield pipe.take()
