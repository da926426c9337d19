from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.problems import NotFound
from rimscreen.pathway.retakes import lacks, latest
from rimscreen.records.studies import WITH_RESULT
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Batch, DateOrder, DateSetting, Line, ManifestRow
from rimscreen.records.tables.studies import Placement, Study
from rimscreen_models.results import Eye


class Try(NamedTuple):
    """A photograph, and what its latest analysis made of it."""

    photograph_id: int
    eye: Eye | None
    status: str | None
    reason: str | None
    export_fault: str | None


def batches_of(user: User) -> sa.Select[Batch]:
    query = sa.select(Batch).where(at_sites_of(user, Batch.site_id))
    return query.options(joinedload(Batch.site), joinedload(Batch.uploader), joinedload(Batch.source))


def get_batch(db: Session, user: User, batch_id: int) -> Batch:
    batch = db.scalar(batches_of(user).where(Batch.id == batch_id))
    if batch is None:
        raise NotFound("There is no such batch.")
    return batch


def has_batches(db: Session, user: User) -> bool:
    return db.scalar(batches_of(user).limit(1)) is not None


def date_order(db: Session) -> DateOrder | None:
    return db.scalar(sa.select(DateSetting.date_order).order_by(DateSetting.id.desc()).limit(1))


def on_receipt(user: User, batch: Batch) -> sa.ColumnElement[bool]:
    """A manifest can send a file to another site, whose line only that site's users see."""
    return (Line.batch_id == batch.id) & at_sites_of(user, Line.site_id)


def lines_of(user: User, batch: Batch) -> sa.Select[Line]:
    query = sa.select(Line).where(on_receipt(user, batch))
    return query.options(joinedload(Line.photograph).options(*WITH_RESULT))


def photographs_of(user: User, batch: Batch) -> sa.Select[int | None]:
    return sa.select(Line.photograph_id).where(on_receipt(user, batch))


def rows_without_files(user: User, batch: Batch) -> sa.Select[ManifestRow]:
    return (
        sa.select(ManifestRow)
        .filter_by(batch_id=batch.id, line_id=None, erased=False)
        .where(at_sites_of(user, ManifestRow.site_id))
    )


def studies_to_retake(user: User, batch: Batch) -> sa.Select[Study]:
    """And those with an absent eye. An unidentified study has one photograph, so it misses no other."""
    its_studies = sa.select(Placement.study_id).where(
        Placement.photograph_id.in_(photographs_of(user, batch)), Placement.replaced_at.is_(None)
    )
    lacking = sa.case((Study.patient_id.is_(None), lacks("R") & lacks("L")), else_=lacks("R") | lacks("L"))
    return (
        sa.select(Study)
        .where(Study.id.in_(its_studies), Study.state != "erased", Study.purpose == "screening")
        .where(lacking & Study.outcome.is_distinct_from("no_refer") | Study.absent_eye.is_not(None))
        .options(joinedload(Study.patient))
    )


def tries_in(db: Session, study_ids: Sequence[int]) -> dict[int, list[Try]]:
    tries = defaultdict(list)
    latest_of = (
        latest(Analysis.status),
        *(latest(Analysis.reading[key].as_string()) for key in ("reason", "export_fault")),
    )
    for study_id, photograph_id, eye, status, reason, export_fault in db.execute(
        sa.select(Placement.study_id, Placement.photograph_id, Placement.eye, *latest_of)
        .where(Placement.study_id.in_(study_ids), Placement.replaced_at.is_(None))
        .order_by(Placement.photograph_id)
    ):
        tries[study_id].append(Try(photograph_id, eye, status, reason, export_fault))
    return tries


def file_names(db: Session, photograph_ids: Sequence[int]) -> dict[int | None, str]:
    """The name under which each first came."""
    named = sa.select(Line.photograph_id, Line.file).where(Line.photograph_id.in_(photograph_ids))
    return dict(db.execute(named.order_by(Line.id.desc())).all())


def count_lines(db: Session, batches: Sequence[Batch]) -> dict[int, Counter[str]]:
    """For each batch, its lines by status, and those whose analysis is `pending` or has `failed`."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for batch_id, status, state, lines in db.execute(
        sa.select(Line.batch_id, Line.status, AnalysisJob.state, sa.func.count())
        .outerjoin(
            AnalysisJob, (AnalysisJob.photograph_id == Line.photograph_id) & AnalysisJob.rescore_id.is_(None)
        )
        .where(Line.batch_id.in_([batch.id for batch in batches]))
        .group_by(Line.batch_id, Line.status, AnalysisJob.state)
    ):
        counts[batch_id].update({status: lines, "received": lines})
        if state in UNFINISHED or state == "failed":
            counts[batch_id]["failed" if state == "failed" else "pending"] += lines
    return counts
