"""A grader's corrections to a photograph: its outlines, its orientation and its eye."""

from collections.abc import Mapping

from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.audit.actions import record
from rimscreen.entry import Entry
from rimscreen.problems import Conflict, NotFound
from rimscreen.programme import Programme
from rimscreen.review import leases
from rimscreen.review.outlines import Drawn, checked, reassess
from rimscreen.review.tables import Correction, Grading, Review
from rimscreen.studies.actions import place, refresh
from rimscreen.studies.tables import Placement, Study
from rimscreen_models.results import Eye, Reading


class Change(Entry):
    photograph_id: int
    outlines: Drawn | None = Field(None, description="Leave out to keep, or go back to, the model's.")
    turned: bool = Field(False, description="The picture is upside down.")


def correct(programme: Programme, db: Session, user: User, review_id: int, change: Change) -> None:
    study, review = leases.hold(db, user, review_id)
    placement = _placement_in(study, change.photograph_id)
    analyses = placement.photograph.analyses
    reading = Reading.model_validate(analyses[-1].reading) if analyses else None
    correction = Correction(
        study_id=study.id,
        review_id=review.id,
        grader_id=user.id,
        photograph_id=placement.photograph_id,
        analysis_id=analyses[-1].id if analyses else None,
        turned=change.turned,
    )
    if change.outlines and not review.unmasked:
        raise Conflict("Give your impression before you correct the outlines.")
    if reading and reading.disc and placement.eye:
        outlines = checked(change.outlines, reading) if change.outlines else None
        assessment = reassess(programme, reading, placement.eye, outlines, change.turned)
        correction.outlines = outlines.model_dump(mode="json") if outlines else None
        correction.vcdr, correction.suggestion = assessment.profile.vcdr, assessment.suggestion
    elif change.outlines:
        raise Conflict("The model found no disc in this photograph, so there are no outlines to correct.")
    db.add(correction)
    db.flush()
    record(db, user, "outlines_corrected", study.id, correction_id=correction.id, turned=change.turned)


def change_eyes(db: Session, user: User, review_id: int, eyes: Mapping[int, Eye]) -> Review | None:
    """Starts a new round, and returns the user's review in it, if they may grade it."""
    study, review = leases.hold(db, user, review_id)
    changed = {one: eye for one, eye in eyes.items() if _placement_in(study, one).eye != eye}
    if not changed:
        return review
    was_unmasked = review.unmasked
    for photograph_id, eye in changed.items():
        place(db, user, photograph_id, study.id, eye, "user")
        record(db, user, "eye_changed", study.id, photograph_id=photograph_id, eye=eye)
    refresh(db, user, Study.id == study.id)
    grading = db.scalar(leases.offered_to(db, user).where(Grading.study_id == study.id))
    if grading is None or review.stage == "arbitration":  # an arbitrator has seen the others' grades
        return None
    renewed = leases.lease(db, user, grading)
    renewed.model_first |= was_unmasked
    return renewed


def _placement_in(study: Study, photograph_id: int) -> Placement:
    for placement in study.placements:
        if placement.photograph_id == photograph_id:
            return placement
    raise NotFound("This study has no such photograph.")
