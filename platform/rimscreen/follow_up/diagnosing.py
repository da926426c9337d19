"""Adding or correcting the diagnoses of a referral that was attended."""

from collections.abc import Collection

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of, may_grade
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records import diagnoses
from rimscreen.records.diagnoses import CONDITIONS, Diagnosed
from rimscreen.records.tables.follow_up import Condition, Diagnosis, FollowUp
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import EYES, Study
from rimscreen_models.results import Eye


class NewDiagnoses(Entry):
    right: Condition | None = Field(None, description="An eye that is left out stays. Null takes one away.")
    left: Condition | None = None

    def given(self) -> dict[Eye, Condition | None]:
        return {eye: getattr(self, side) for eye, side in EYES.items() if side in self.model_fields_set}


def masked_from(db: Session, user: User, study_ids: Collection[int]) -> set[int]:
    """Those whose diagnoses the user may not see, since they may yet grade or arbitrate them."""
    if not may_grade(user):
        return set()
    in_a_round = (Study.state == "analysing") | sa.exists().where(Grading.study_id == Study.id, Grading.waits)
    return set(db.scalars(sa.select(Study.id).where(Study.id.in_(study_ids), in_a_round)))


def attended(db: Session, study_id: int) -> FollowUp | None:
    """The latest. It may have been withdrawn since, or have to be sent again for another reason."""
    came = FollowUp.attended_on.is_not(None) | sa.exists().where(
        Diagnosis.follow_up_id == FollowUp.id, Diagnosis.replaced_at.is_(None)
    )
    return db.scalar(
        sa.select(FollowUp).filter_by(study_id=study_id).where(came).order_by(FollowUp.id.desc())
    )


def diagnosis_facts(patient_id: str | None, diagnosed: Diagnosed) -> Facts:
    said = {eye: CONDITIONS[condition].lower() for eye, condition in diagnosed.items()}
    eyes = {f"the {side} eye": said.get(eye, "not diagnosed") for eye, side in EYES.items()}
    return {"the patient": patient_id or "unidentified", **eyes}


def correct(db: Session, user: User, study_id: int, new: NewDiagnoses, seen: Facts | None = None) -> None:
    found = lock(db, Study, Study.id == study_id, at_sites_of(user, Study.site_id), Study.state != "erased")
    if not found:
        raise NotFound("There is no such study.")
    if not (referral := attended(db, study_id)):
        raise Conflict("This study has no referral that was attended. Mark it as attended first.")
    if masked_from(db, user, [study_id]):
        raise Conflict("The study is being graded again, so its diagnoses are hidden from those who grade.")
    patient_id = found[0].patient.identifier if found[0].patient else None
    require_unchanged(seen, diagnosis_facts(patient_id, diagnoses.of_studies(db, [study_id])[study_id]))
    for eye, condition in new.given().items():
        diagnoses.diagnose(db, user, referral, eye, condition)
