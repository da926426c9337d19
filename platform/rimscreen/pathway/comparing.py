"""The jobs that compare a returning patient's visits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import Session, selectinload

from rimscreen.accounts.events import record
from rimscreen.core import jobs
from rimscreen.core.database import lock, now
from rimscreen.core.programme import Programme
from rimscreen.records.comparisons import Compared, pairs_of
from rimscreen.records.tables.comparisons import Alignment, ComparisonJob, Mismatch, Retracing
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen_models.assessment import POOR_QUALITY


@dataclass(frozen=True)
class ToCompare:
    """A photograph to align with an earlier one, or with none, to retrace."""

    photograph: Photograph
    earlier: Photograph | None = None

    @property
    def key(self) -> tuple[int, int | None]:
        return self.photograph.id, self.earlier.id if self.earlier else None


Found = Mapping[tuple[int, int | None], Alignment | Retracing]  # by the key of what was wanted


def queue(db: Session, studies: Sequence[Study]) -> None:
    """For studies that may have changed, which are locked with the rest of their patients'.

    A job that is under way will do, since it takes the same locks to end.
    """
    settled = [study for study in studies if study.patient_id and study.state != "analysing"]
    if not settled:
        return
    visits = Counter(study.patient_id for study in settled if study.state == "ready")
    returning = Patient.id.in_([patient_id for patient_id, count in visits.items() if count > 1])
    in_doubt = sa.exists().where(Mismatch.patient_id == Patient.id, Mismatch.ended_at.is_(None))
    # No grader waits for someone who has only a history.
    awaited = {study.patient_id for study in settled if study.purpose == "screening"}
    queued = sa.exists().where(_unfinished(Patient.id), ~ComparisonJob.bulk | Patient.id.not_in(awaited))
    theirs = sa.select(Patient.id).where(Patient.id.in_({study.patient_id for study in settled}))
    for patient_id in db.scalars(theirs.where(returning | in_doubt, ~queued)).all():
        db.add(ComparisonJob(compared_id=patient_id, bulk=patient_id not in awaited))


def is_queued(db: Session, patient_id: int | None) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(_unfinished(patient_id)))))


def sweep(programme: Programme) -> None:
    jobs.sweep(programme.database, ComparisonJob)


def wanted_by(db: Session, lease: jobs.Lease, model: str) -> list[ToCompare]:
    """`model` is the worker's own."""
    patient_id = db.scalar(sa.select(ComparisonJob.compared_id).filter_by(id=lease.job_id))
    visits = _visits(db, patient_id) if patient_id else []
    return _wanted(visits, Compared.of(db, visits), model)


def save(db: Session, lease: jobs.Lease, model: str, found: Found) -> bool:
    """Whether that ends the job. What is no longer wanted is dropped: it may since have been erased."""
    if not (held := jobs.hold(db, ComparisonJob, lease)):
        return True
    patient_id = held[0].compared_id
    lock(db, Study, Study.patient_id == patient_id)
    visits = _visits(db, patient_id)
    db.add_all(found[one.key] for one in _wanted(visits, Compared.of(db, visits), model) if one.key in found)
    db.flush()
    compared = Compared.of(db, visits)
    if _wanted(visits, compared, model):
        return False
    _note_mismatches(db, patient_id, visits, compared)
    db.delete(held[0])
    return True


def _unfinished(patient_id: sa.SQLColumnExpression[int] | int | None) -> sa.ColumnElement[bool]:
    return (ComparisonJob.compared_id == patient_id) & ComparisonJob.state.in_(jobs.UNFINISHED)


def _visits(db: Session, patient_id: int) -> Sequence[Study]:
    """At every site, the latest first."""
    photographs = selectinload(Study.placements).joinedload(Placement.photograph)
    return db.scalars(
        sa.select(Study)
        .where(Study.patient_id == patient_id, Study.state.in_(["analysing", "ready"]))
        .options(photographs.selectinload(Photograph.analyses))
        .order_by(Study.visit_date.desc())
        .execution_options(populate_existing=True)
    ).all()


def _wanted(visits: Sequence[Study], compared: Compared, model: str) -> list[ToCompare]:
    wanted = []
    for pair in (pair for study in visits for pair in pairs_of(study, visits)):
        alignment = compared.alignments.get((pair[0].id, pair[1].id))
        if alignment is None:
            wanted.append(ToCompare(*pair))
        elif alignment.overlay and not compared.by_one_model(*pair):
            wanted += [ToCompare(one) for one in pair if model not in compared.outlines(one)]
    return list(dict.fromkeys(wanted))


def _note_mismatches(db: Session, patient_id: int, visits: Sequence[Study], compared: Compared) -> None:
    due = {
        study.id: [placement.photograph_id for placement in study.placements]
        for study in visits
        if study.purpose == "screening" and _matches_none(pairs_of(study, visits), compared)
    }
    for old in db.scalars(sa.select(Mismatch).filter_by(patient_id=patient_id, ended_at=None)).all():
        if due.get(old.study_id) == old.photograph_ids:
            del due[old.study_id]
        else:
            old.ended_at = now()
    for study_id, photograph_ids in due.items():
        db.add(Mismatch(study_id=study_id, patient_id=patient_id, photograph_ids=photograph_ids))
        record(db, "worker", "mismatch_found", study_id)


def _matches_none(pairs: Iterable[tuple[Photograph, Photograph]], compared: Compared) -> bool:
    """Any match clears a visit, but only a pair of good photographs can tell against it."""
    doubted = False
    for later, earlier in pairs:
        alignment = compared.alignments[later.id, earlier.id]
        if alignment.overlay:
            return False
        doubted |= alignment.tried and all(
            one.analyses[-1].quality >= POOR_QUALITY for one in (later, earlier)
        )
    return doubted
