"""A look-back's progress, and what it changed, at one user's sites."""

from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.queries import colleagues_of
from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.programme import Programme
from rimscreen.follow_up.look_backs import Scope, get_look_back, its_studies, look_backs_of, touched
from rimscreen.records.studies import shown_studies, studies_by_id
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.follow_up import LookBack, LookBackStudy
from rimscreen.records.tables.grading import Grade, Grading
from rimscreen.records.tables.studies import Outcome, Study
from rimscreen.views.shown import note_view, showing


class LookBackPreview(BaseModel):
    studies: int
    outcomes: dict[Outcome, int] = Field(description="As they are now. The other studies have none yet.")


class Shift(BaseModel):
    before: Outcome | None
    after: Outcome
    studies: int


class LookBackView(BaseModel):
    id: int
    created_at: datetime
    author: str
    grader: str | None
    model: str | None
    first_date: date | None
    last_date: date | None
    studies: int
    held_back: int = Field(description="Not yet sent to graders. They keep their outcomes.")
    waiting: int
    graded: int
    dropped: int = Field(description="Stopped, erased or emptied before they were graded.")
    changed: int
    shifts: list[Shift] = Field(description="The graded studies, by their outcome and by the new result.")


class ChangedStudy(BaseModel):
    study_id: int
    patient_id: str | None
    name: str | None
    visit_date: date | None
    before: Outcome | None
    after: Outcome | None
    outcome: Outcome | None = Field(description="In force now: a referral stands until it is withdrawn.")


class ChangedStudies(BaseModel):
    studies: list[ChangedStudy]
    next: int | None


class LookBackList(BaseModel):
    look_backs: list[LookBackView]
    next: int | None


def choices(db: Session, user: User) -> tuple[list[str], list[str]]:
    """The graders and the model versions that can be looked back at."""
    graders = colleagues_of(user).where(sa.exists().where(Grade.grader_id == User.id))
    return [one.name for one in db.scalars(graders)], sorted(db.scalars(sa.select(Analysis.model).distinct()))


def view_look_backs(db: Session, user: User, paging: Paging) -> LookBackList:
    page = page_of(db, look_backs_of(user), paging, newest_first=True)
    return LookBackList(look_backs=[_present(db, user, one) for one in page.rows], next=page.next)


def view_look_back(db: Session, user: User, look_back_id: int) -> LookBackView:
    return _present(db, user, get_look_back(db, user, look_back_id))


def view_changed(programme: Programme, user: User, look_back_id: int, paging: Paging) -> ChangedStudies:
    with showing(programme, user) as db:
        changed = _changed(db, user, get_look_back(db, user, look_back_id), paging)
        if study_ids := [study.study_id for study in changed.studies]:
            note_view(db, "look_back_viewed", look_back_id=look_back_id, study_ids=study_ids)
        return changed


def present_preview(db: Session, user: User, scope: Scope) -> LookBackPreview:
    by_outcome = sa.select(Study.outcome, sa.func.count()).group_by(Study.outcome)
    counts = db.execute(by_outcome.where(touched(db, user, scope))).all()
    return LookBackPreview(
        studies=sum(n for _, n in counts), outcomes={outcome: n for outcome, n in counts if outcome}
    )


def _present(db: Session, user: User, look_back: LookBack) -> LookBackView:
    kinds = LookBackStudy.state, LookBackStudy.before, LookBackStudy.after
    counts = db.execute(
        sa.select(*kinds, sa.func.count())
        .where(its_studies(user, look_back.id))
        .group_by(*kinds)
        .order_by(*kinds)
    ).all()
    shifts = [Shift(before=before, after=after, studies=n) for _, before, after, n in counts if after]
    waits = sa.select(sa.func.count()).select_from(Grading).join(Study).where(Grading.waits == sa.true())
    waiting = db.scalars(
        waits.where(Grading.look_back_id == look_back.id, at_sites_of(user, Study.site_id))
    ).one()
    studies, graded = sum(n for *_, n in counts), sum(shift.studies for shift in shifts)
    held_back = sum(n for state, _, _, n in counts if state == "held_back")
    names = {"author": look_back.author.name, "grader": look_back.grader and look_back.grader.name}
    return LookBackView(
        **vars(look_back) | names,
        studies=studies,
        held_back=held_back,
        waiting=waiting,
        graded=graded,
        dropped=max(studies - held_back - waiting - graded, 0),  # one may have been sent between the counts
        changed=sum(shift.studies for shift in shifts if shift.before != shift.after),
        shifts=shifts,
    )


def _changed(db: Session, user: User, look_back: LookBack, paging: Paging) -> ChangedStudies:
    differ = LookBackStudy.after.is_not(None) & LookBackStudy.after.is_distinct_from(LookBackStudy.before)
    query = sa.select(LookBackStudy).where(its_studies(user, look_back.id), differ)
    query = query.join(Study, Study.id == LookBackStudy.study_id).where(shown_studies(user))
    page = page_of(db, query, paging, newest_first=False)
    studies = studies_by_id(db, [row.study_id for row in page.rows])
    views = []
    for row in page.rows:
        study = studies[row.study_id]
        views.append(
            ChangedStudy(
                study_id=study.id,
                patient_id=study.patient and study.patient.identifier,
                name=study.patient and study.patient.name,
                visit_date=study.visit_date,
                before=row.before,
                after=row.after,
                outcome=study.outcome,
            )
        )
    return ChangedStudies(studies=views, next=page.next)
