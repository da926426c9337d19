"""The studies whose final grade is not the one that a grader gave."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.tables import User
from rimscreen.grading.queries import IS_FINAL
from rimscreen.records.studies import shown_studies
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import EyeGrade, Grade, Grading, Verdict
from rimscreen.records.tables.studies import Round, Study
from rimscreen.views.shown import note_view
from rimscreen_models.results import Eye

AT_ONCE = 50


class OverruledGrade(BaseModel):
    id: int
    study_id: int
    graded_at: datetime
    given: dict[Eye, Verdict]
    final: dict[Eye, Verdict]
    final_by: str


class OverruledPage(BaseModel):
    grades: list[OverruledGrade]
    next: int | None


def present_overruled(db: Session, user: User, grader: User, after: int | None) -> OverruledPage:
    """The latest first. Only finished studies are listed, whose grades are masked from nobody."""
    final, own_eye, final_eye = aliased(Grade), aliased(EyeGrade), aliased(EyeGrade)
    graded, then, now = aliased(Grading), aliased(Round), aliased(Round)
    differs = sa.exists().where(
        own_eye.grade_id == Grade.id,
        final_eye.grade_id == final.id,
        own_eye.eye == final_eye.eye,
        own_eye.verdict != final_eye.verdict,
    )
    query = (
        sa.select(Grade, final)
        .join_from(Grade, Study, Study.id == Grade.study_id)
        .join(Decision, Decision.study_id == Study.id)
        .join(final, final.id == Decision.grade_id)
        .join(graded, graded.id == Grade.grading_id)
        .join(then, (then.study_id == Study.id) & (then.number == graded.round_number))
        .join(now, (now.study_id == Study.id) & (now.number == Study.round_number))
        .where(
            Grade.grader_id == grader.id, final.grader_id != grader.id, shown_studies(user), IS_FINAL, differs
        )
        # A look-back overrules a grade. Other photographs, or a change of eye, do not.
        .where(sa.cast(then.placement_ids, sa.Text) == sa.cast(now.placement_ids, sa.Text))
        .where(Grade.id < after if after else sa.true())
    )
    rows = db.execute(query.order_by(Grade.id.desc()).limit(AT_ONCE + 1)).all()
    grades = [
        OverruledGrade(
            id=own.id,
            study_id=own.study_id,
            graded_at=own.created_at,
            given=own.verdicts,
            final=last.verdicts,
            final_by=last.grader.shown_name,
        )
        for own, last in rows[:AT_ONCE]
    ]
    if grades:
        note_view(db, "studies_listed", study_ids=sorted({one.study_id for one in grades}))
    return OverruledPage(grades=grades, next=grades[-1].id if len(rows) > AT_ONCE else None)
