"""Everything that graders have done to a study, unmasked. `studies.presenters` decides who sees what."""

from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.records.tables.grading import Correction, Decision, Flag, Grade, GradeSighting, Grading, Review
from rimscreen.records.tables.studies import Study
from rimscreen.views.shown import session_of


@dataclass
class History:
    gradings: list[Grading] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)  # the user's own
    grades: list[Grade] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    sighted: set[int] = field(default_factory=set)  # the gradings whose grades the user has seen


def history_of(study: Study, user: User) -> History:
    """Read at once for all the studies in the session, so that a list takes a fixed number of queries."""
    db = session_of(study)
    known: dict[int, History] = db.info.setdefault((History, user.id), {})
    if study.id not in known:
        known |= _read(db, user, [row.id for row in db if isinstance(row, Study) and row.id not in known])
    return known[study.id]


def _read(db: Session, user: User, study_ids: list[int]) -> dict[int, History]:
    histories = {study_id: History() for study_id in study_ids}
    for name, table, whose in (
        ("gradings", Grading, sa.true()),
        ("reviews", Review, Review.grader_id == user.id),
        ("grades", Grade, sa.true()),
        ("decisions", Decision, sa.true()),
        ("flags", Flag, sa.true()),
        ("corrections", Correction, sa.true()),
    ):
        query = sa.select(table.study_id, table).where(table.study_id.in_(study_ids), whose)
        for study_id, row in db.execute(query.order_by(table.id)):
            getattr(histories[study_id], name).append(row)
    sightings = sa.select(Grading.study_id, Grading.id).join(GradeSighting)
    for study_id, grading_id in db.execute(
        sightings.where(GradeSighting.user_id == user.id, Grading.study_id.in_(study_ids))
    ):
        histories[study_id].sighted.add(grading_id)
    return histories
