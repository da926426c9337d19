"""A grader's change of which eye a photograph shows."""

from collections.abc import Mapping

from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.grading import drafts, leases
from rimscreen.grading.concerns import hand_over
from rimscreen.grading.corrections import placement_in
from rimscreen.grading.entries import DraftEntry
from rimscreen.pathway.placing import place, refresh
from rimscreen.records.tables.grading import Grading, Review
from rimscreen.records.tables.studies import Study
from rimscreen_models.results import Eye


def change_eyes(
    db: Session, user: User, review_id: int, eyes: Mapping[int, Eye], carried: DraftEntry | None = None
) -> Review | None:
    """Starts a new round, and returns the user's review in it, if they may grade it.

    `carried` is their draft as it stands with the eyes changed.
    """
    study, review = leases.hold(db, user, review_id)
    changed = {one: eye for one, eye in eyes.items() if placement_in(study, one).eye != eye}
    if not changed:
        return review
    was_unmasked, draft = review.unmasked, drafts.take_out(db, review)
    for photograph_id, eye in changed.items():
        place(db, user, photograph_id, study.id, eye, "user")
        record(db, user, "eye_changed", study.id, photograph_id=photograph_id, eye=eye)
    refresh(db, user, Study.id == study.id)
    grading = db.scalar(leases.offered_to(db, user).where(Grading.study_id == study.id))
    renewed = leases.lease(db, user, grading) if grading else None
    if renewed:
        renewed.model_first |= was_unmasked
    if renewed and carried:
        drafts.put(db, user, renewed, carried)
    if draft and not (renewed and carried and carried.tab == draft.tab):
        hand_over(db, user, review, draft)
    return renewed
