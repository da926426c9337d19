"""The hospital's diagnoses. They belong to a referral, and so go wherever it goes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.records.tables.follow_up import Condition, Diagnosis, FollowUp
from rimscreen_models.results import Eye

Diagnosed = dict[Eye, Condition]

# The gravest first.
CONDITIONS: dict[Condition, str] = {
    "glaucoma": "Glaucoma",
    "suspect": "Glaucoma suspect",
    "ocular_hypertension": "Ocular hypertension",
    "other_disease": "Other disease",
    "normal": "Normal",
    "not_examined": "Not examined",
}


def standing() -> sa.Select[int, Eye, Condition]:
    """`study_id`, `eye` and `condition`: one row for each eye, the latest if a study was referred twice."""
    later, its_referral = aliased(Diagnosis), aliased(FollowUp)
    overtaken = sa.exists().where(
        its_referral.study_id == FollowUp.study_id,
        later.follow_up_id == its_referral.id,
        later.eye == Diagnosis.eye,
        later.replaced_at.is_(None),
        later.id > Diagnosis.id,
    )
    return (
        sa.select(FollowUp.study_id, Diagnosis.eye, Diagnosis.condition)
        .join_from(Diagnosis, FollowUp)
        .where(Diagnosis.replaced_at.is_(None), ~overtaken)
    )


def of_studies(db: Session, study_ids: Collection[int]) -> dict[int, Diagnosed]:
    found: dict[int, Diagnosed] = defaultdict(dict)
    for study_id, eye, condition in db.execute(standing().where(FollowUp.study_id.in_(study_ids))):
        found[study_id][eye] = condition
    return found


def history(db: Session, study_id: int) -> Sequence[Diagnosis]:
    theirs = sa.select(Diagnosis).join(FollowUp).where(FollowUp.study_id == study_id)
    return db.scalars(theirs.order_by(Diagnosis.id)).all()


def diagnose(db: Session, user: User, referral: FollowUp, eye: Eye, condition: Condition | None) -> None:
    """In place of any that the eye had. None leaves it with none. The caller holds the study's lock."""
    if of_studies(db, [referral.study_id])[referral.study_id].get(eye) == condition:
        return
    for earlier in history(db, referral.study_id):
        if earlier.eye == eye and earlier.replaced_at is None:
            earlier.replaced_at = now()
    if condition:
        db.add(Diagnosis(follow_up=referral, author_id=user.id, eye=eye, condition=condition))
    record(db, user, "diagnosis_recorded" if condition else "diagnosis_withdrawn", referral.study_id, eye=eye)


def take_back(db: Session, actor: Actor, study_id: int, since: datetime) -> None:
    """Its diagnoses are again those that it had at that moment."""
    for one in history(db, study_id):
        if one.created_at >= since and one.replaced_at is None:
            one.replaced_at = now()
            record(db, actor, "diagnosis_withdrawn", study_id, eye=one.eye)
        elif one.replaced_at and one.created_at < since <= one.replaced_at:
            one.replaced_at = None
            record(db, actor, "diagnosis_recorded", study_id, eye=one.eye)
