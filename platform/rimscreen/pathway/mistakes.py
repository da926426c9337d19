"""What an uploader can say of a study afterwards."""

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.pathway.placing import lock_studies, refresh, renew_placements
from rimscreen.records.studies import get_photograph, get_study
from rimscreen.records.tables.changes import Mistake, MistakeKind
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen_models.results import Eye


class AbsentEye(Entry):
    eye: Eye | None = Field(None, description="None takes the report back.")


class NewMistake(Entry):
    kind: MistakeKind = Field(description="What is wrong.")
    note: str | None = Field(None, max_length=1000)


def report_mistake(db: Session, user: User, photograph_id: int, new: NewMistake) -> None:
    add_mistake(db, user, get_photograph(db, user, photograph_id).id, new.kind, new.note)


def add_mistake(db: Session, user: User, photograph_id: int, kind: MistakeKind, note: str | None) -> None:
    placement = db.get_one(Photograph, photograph_id).placement
    if placement is None or placement.photograph.erased:
        raise Conflict("The photograph is in no study.")
    same = sa.select(Mistake.id).filter_by(photograph_id=photograph_id, kind=kind, note=note, settled_at=None)
    if not db.scalar(same):
        db.add(Mistake(photograph_id=photograph_id, reporter_id=user.id, kind=kind, note=note))
        record(db, user, "mistake_reported", placement.study_id, photograph_id=photograph_id, wrong=kind)


def settle_mistake(db: Session, user: User, mistake: Mistake, change_id: int | None = None) -> None:
    if mistake.settled_at is None:
        mistake.settled_at, mistake.change_id = now(), change_id
        details = {"mistake_id": mistake.id, "photograph_id": mistake.photograph_id, "change_id": change_id}
        record(db, user, "mistake_settled", None, **details)


def absence_facts(absent_eye: Eye | None) -> Facts:
    return {"the eye reported absent": {"R": "the right", "L": "the left", None: "neither"}[absent_eye]}


def report_absent_eye(
    db: Session, user: User, study_id: int, eye: Eye | None, seen: Facts | None = None
) -> None:
    """With no eye, takes the report back."""
    study = get_study(db, user, study_id)
    lock_studies(db, Study.id == study.id)
    if eye == study.absent_eye:
        return
    require_unchanged(seen, absence_facts(study.absent_eye))
    for placement in study.placements:
        if eye and placement.eye == eye and any(a.status == "scored" for a in placement.photograph.analyses):
            raise Conflict(
                "The study has a gradable photograph of that eye. Report it as the wrong eye first."
            )
    study.absent_eye = eye
    record(db, user, "eye_reported_absent", study.id, eye=eye)
    # The outcome took the eye to be missing, or to be absent, so graders look again.
    if study.outcome == ("ungradable" if eye else "no_refer"):
        renew_placements(db, user, study.id)
        refresh(db, user, Study.id == study.id)
