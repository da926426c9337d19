"""The hospital's diagnoses. They belong to a referral, and so go wherever it goes."""

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from rimscreen.records.tables.follow_up import Condition, Diagnosis, FollowUp
from rimscreen_models.results import Eye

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
