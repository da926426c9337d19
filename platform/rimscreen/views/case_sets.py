"""Test sets and their cases. A grader is shown the pictures, and nothing of whose they are."""

from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of, may_arbitrate
from rimscreen.accounts.tables import User
from rimscreen.core.keys import PictureSize
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.grading import attempts
from rimscreen.grading.case_sets import IN_USE, get_set, sets_for
from rimscreen.pathway.pictures import picture_of
from rimscreen.records.studies import WITH_RESULT
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import EYES, Photograph, Study
from rimscreen.records.tables.training import Agreed, Attempt, AttemptAnswer, CaseSet, SetCase
from rimscreen.views.comparisons import Comparisons, close_up_of
from rimscreen.views.lately import was_just_shown
from rimscreen.views.photographs import PhotographView, present_photograph
from rimscreen.views.reviews import ReviewView
from rimscreen.views.shown import note_view, seen_through, showing
from rimscreen.views.studies import StudyView
from rimscreen_models.results import Eye


class CasePicture(BaseModel):
    """It is at `/test-cases/CASE_ID/EYE/view.jpg`."""

    width: int | None
    height: int | None
    close_up: tuple[int, int, int] | None = Field(description="The x, y and side of a square on the disc.")


class CaseToGrade(BaseModel):
    id: int = Field(description="Of your answer.")
    case_id: int
    attempt_id: int
    number: int
    total: int
    pictures: dict[Eye, CasePicture]


class TaughtCase(BaseModel):
    id: int
    pictures: dict[Eye, CasePicture]
    agreed: dict[Eye, Agreed]
    note: str
    study_id: int | None = Field(None, description="Only for a senior of its site, on the set's own page.")


class SetSummary(BaseModel):
    id: int
    name: str
    author: str
    open: bool
    cases: int
    unfinished: bool = Field(description="You are part of the way through it.")


class SetView(BaseModel):
    id: int
    name: str
    open: bool
    cases: list[TaughtCase]
    left_out: int = Field(description="Cases whose patient has opted out, or whose photographs have moved.")


def present_sets(db: Session, user: User) -> list[SetSummary]:
    sizes = dict(
        db.execute(sa.select(SetCase.set_id, sa.func.count()).where(IN_USE).group_by(SetCase.set_id)).all()
    )
    begun = set(db.scalars(sa.select(Attempt.set_id).filter_by(grader_id=user.id, finished_at=None)))
    return [
        SetSummary(
            id=one.id,
            name=one.name,
            author=one.author.shown_name,
            open=one.open,
            cases=sizes.get(one.id, 0),
            unfinished=one.id in begun,
        )
        for one in sets_for(db, user)
        if one.open or one.id in begun or may_arbitrate(user)
    ]


def view_set(programme: Programme, senior: User, set_id: int) -> SetView:
    with showing(programme, senior) as db:
        case_set: CaseSet = get_set(db, senior, set_id)
        in_set = sa.select(SetCase).filter_by(set_id=set_id).order_by(SetCase.id)
        cases = db.scalars(in_set.where(IN_USE)).all()
        study_ids, views = [case.study_id for case in cases], present_cases(db, cases)
        own = set(
            db.scalars(sa.select(Study.id).where(Study.id.in_(study_ids), at_sites_of(senior, Study.site_id)))
        )
        for case, view in zip(cases, views, strict=True):
            view.study_id = case.study_id if case.study_id in own else None
        # Its answer tells of a study that is being graded again.
        regraded = sa.select(Grading.id).where(Grading.study_id.in_(own), Grading.waits)
        seen_through(db).grading_ids.update(db.scalars(regraded))
        note_view(db, "test_cases_viewed", set_id=set_id, study_ids=study_ids)
        left_out = len(db.scalars(in_set.with_only_columns(SetCase.id).where(~IN_USE)).all())
        return SetView(id=set_id, name=case_set.name, open=case_set.open, cases=views, left_out=left_out)


def present_cases(db: Session, cases: Sequence[SetCase]) -> list[TaughtCase]:
    ids = [one.photograph_id for case in cases for one in case.eyes]
    found = sa.select(Photograph).where(Photograph.id.in_(ids)).options(*WITH_RESULT)
    pictures = {photograph.id: _picture(photograph) for photograph in db.scalars(found)}
    return [
        TaughtCase(
            id=case.id,
            pictures={one.eye: pictures[one.photograph_id] for one in case.eyes},
            agreed={one.eye: one.agreed for one in case.eyes},
            note=case.note,
        )
        for case in cases
    ]


def view_case_to_grade(programme: Programme, grader: User, answer_id: int) -> CaseToGrade:
    with showing(programme, grader) as db:
        answer = attempts.own_answer(db, grader, answer_id)
        if answer.eyes is not None:
            raise Conflict("You have already answered this case.")
        answers = attempts.answers_in(db, db.get_one(Attempt, answer.attempt_id))
        note_view(db, "test_cases_viewed", attempt_id=answer.attempt_id, study_ids=[answer.case.study_id])
        return CaseToGrade(
            id=answer.id,
            case_id=answer.case_id,
            attempt_id=answer.attempt_id,
            number=answers.index(answer) + 1,
            total=len(answers),
            pictures={one.eye: _picture(one.photograph) for one in answer.case.eyes},
        )


def as_review(case: CaseToGrade) -> ReviewView:
    """For the workstation, which is given no study, patient or model to show."""
    shown = {
        eye: PhotographView(
            id=number,
            eye=eye,
            status="scored" if picture.close_up else "ungradable",
            width=picture.width,
            height=picture.height,
        )
        for number, (eye, picture) in enumerate(case.pictures.items(), 1)
    }
    study = StudyView(
        id=0,
        site="",
        patient=None,
        visit_date=None,
        state="ready",
        purpose="screening",
        outcome=None,
        eyes={eye: [shown[eye]] if eye in shown else [] for eye in EYES},
        unknown_eye=[],
        absent_eye=None,
        round=0,
        final=False,
    )
    return ReviewView(
        id=case.id,
        study_id=0,
        stage="grade",
        masked=False,
        impression=None,
        study=study,
        earlier=[],
        compared=Comparisons(),
        close_ups={shown[eye].id: one.close_up for eye, one in case.pictures.items() if one.close_up},
    )


def view_case_picture(programme: Programme, user: User, case_id: int, eye: Eye, size: PictureSize) -> bytes:
    """For the set's seniors, and those who have it in an attempt."""
    with showing(programme, user) as db:
        theirs = sa.select(AttemptAnswer.case_id).join(Attempt).where(Attempt.grader_id == user.id)
        allowed = sa.true() if may_arbitrate(user) else SetCase.id.in_(theirs)
        case = db.scalar(sa.select(SetCase).where(SetCase.id == case_id, IN_USE, allowed))
        shown = next((one for one in case.eyes if one.eye == eye), None) if case else None
        if case is None or shown is None:
            raise NotFound("There is no such picture.")
        get_set(db, user, case.set_id)
        if not was_just_shown(db, user, case.study_id):
            note_view(db, "test_cases_viewed", set_id=case.set_id, study_ids=[case.study_id])
        return picture_of(programme, shown.photograph, size)


def _picture(photograph: Photograph) -> CasePicture:
    view = present_photograph(photograph, scores=False)
    return CasePicture(width=view.width, height=view.height, close_up=close_up_of(photograph))
