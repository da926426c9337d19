"""Everything that graders have done to a study, unmasked. `studies` decides who sees what."""

from dataclasses import dataclass, field
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.records.results import Result, results_of
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag, Grade, Grading, Review, SeenGrades
from rimscreen.records.tables.studies import Study
from rimscreen.views.shown import session_of


@dataclass
class History:
    result: Result
    referred_on: date | None = None  # the day of another visit of the patient, whose referral is under way
    gradings: list[Grading] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)  # the user's own
    grades: list[Grade] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    sighted: set[int] = field(default_factory=set)  # the gradings whose grades the user has seen


def history_of(study: Study, user: User) -> History:
    """Read at once for all the studies in the session, so that a list takes a fixed number of queries."""
    db = session_of(study)
    known: dict[int, History] = db.info.setdefault((History, user.id), {})
    if study.id not in known:
        known |= _read(db, user, [row for row in db if isinstance(row, Study) and row.id not in known])
    return known[study.id]


def _read(db: Session, user: User, studies: list[Study]) -> dict[int, History]:
    histories = {study_id: History(result) for study_id, result in results_of(db, studies).items()}
    study_ids = list(histories)
    referred = (
        sa.select(Study.patient_id, Study.visit_date)
        .join(FollowUp)
        .where(
            Study.patient_id.in_({study.patient_id for study in studies}),
            FollowUp.track == "referral",
            FollowUp.state.in_(["open", "sent"]),
        )
    )
    referred_on = dict(db.execute(referred.order_by(Study.visit_date)).all())
    for study in studies:
        histories[study.id].referred_on = referred_on.get(study.patient_id)
    for name, table, whose in (
        ("gradings", Grading, sa.true()),
        ("reviews", Review, Review.grader_id == user.id),
        ("grades", Grade, sa.true()),
        ("flags", Flag, sa.true()),
    ):
        query = sa.select(table.study_id, table).where(table.study_id.in_(study_ids), whose)
        for study_id, row in db.execute(query.order_by(table.id)):
            getattr(histories[study_id], name).append(row)
    seen_rounds = sa.select(Grading.study_id, Grading.id).join(SeenGrades)
    for study_id, grading_id in db.execute(
        seen_rounds.where(SeenGrades.user_id == user.id, Grading.study_id.in_(study_ids))
    ):
        histories[study_id].sighted.add(grading_id)
    return histories
