"""A grader's corrections to a photograph: its outlines and its orientation."""

from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.grading import leases
from rimscreen.records.models import fitted_of
from rimscreen.records.outlines import Drawn, assessment_of, checked
from rimscreen.records.tables.grading import Correction
from rimscreen.records.tables.studies import Placement, Study
from rimscreen_models.results import Reading


class OutlineEdit(Entry):
    photograph_id: int
    outlines: Drawn | None = Field(None, description="Leave out to keep, or go back to, the model's.")
    turned: bool = Field(False, description="The picture is upside down.")


def correct(db: Session, user: User, review_id: int, change: OutlineEdit) -> None:
    study, review = leases.hold(db, user, review_id)
    placement = placement_in(study, change.photograph_id)
    analyses = placement.photograph.analyses
    reading = Reading.model_validate(analyses[-1].reading) if analyses else None
    correction = Correction(
        study_id=study.id,
        review_id=review.id,
        grader_id=user.id,
        photograph_id=placement.photograph_id,
        analysis_id=analyses[-1].id if analyses else None,
        turned=change.turned,
        overrules=review.stage == "arbitration",
    )
    if change.outlines and not review.unmasked:
        raise Conflict("Give your impression before you correct the outlines.")
    if reading and reading.disc and placement.eye:
        outlines = checked(change.outlines, reading) if change.outlines else None
        if outlines and fitted_of(analyses[-1]) is None:
            raise Conflict("The model that read this photograph is no longer here. A manager can rescore it.")
        assessment = assessment_of(analyses[-1], placement.eye, outlines, change.turned)
        assert assessment
        correction.outlines = outlines.model_dump(mode="json") if outlines else None
        correction.vcdr, correction.suggestion = assessment.profile.vcdr, assessment.suggestion
    elif change.outlines:
        raise Conflict("The model found no disc in this photograph, so there are no outlines to correct.")
    db.add(correction)
    db.flush()
    record(db, user, "outlines_corrected", study.id, correction_id=correction.id, turned=change.turned)


def placement_in(study: Study, photograph_id: int) -> Placement:
    for placement in study.placements:
        if placement.photograph_id == photograph_id:
            return placement
    raise NotFound("This study has no such photograph.")
