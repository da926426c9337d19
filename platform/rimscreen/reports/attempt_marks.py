"""How a grader did in a test set, eye by eye against the agreed answers."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.grading import attempts, case_sets, trainees
from rimscreen.grading.entries import EyeEntry
from rimscreen.records.tables.training import Agreed, Attempt, AttemptAnswer
from rimscreen.reports.statistics import Estimate, Sample, share
from rimscreen.views.case_sets import TaughtCase, present_cases
from rimscreen.views.shown import note_view, showing
from rimscreen_models.results import Eye


class EyesRight(BaseModel):
    right: int
    of: int
    share: Estimate | None


class AttemptMarks(BaseModel):
    id: int
    set_id: int
    set_name: str
    grader_id: int
    grader: str
    number: int = Field(description="After the first, they had seen the answers.")
    finished_at: datetime | None
    sensitivity: EyesRight | None = Field(
        None, description="Of the eyes to refer. None until it is finished."
    )
    specificity: EyesRight | None = Field(None, description="Of the eyes to pass.")


class MarkedCase(TaughtCase):
    given: dict[Eye, EyeEntry]
    right: bool


class AttemptView(AttemptMarks):
    cases: list[MarkedCase] = Field(description="In the order shown. None until it is finished.")


def view_attempt(programme: Programme, user: User, attempt_id: int) -> AttemptView:
    """For its grader, and their seniors."""
    with showing(programme, user) as db:
        attempt = db.get(Attempt, attempt_id)
        if attempt is None or attempt.grader_id not in [one.id for one in trainees.graders_under(db, user)]:
            raise NotFound("There is no such attempt.")
        case_sets.get_set(db, user, attempt.set_id)
        answers, cases = _marked(db, attempt), []
        for answer, case in zip(answers, present_cases(db, [one.case for one in answers]), strict=True):
            right = all(given == agreed for given, agreed in _verdicts(answer))
            cases.append(MarkedCase.model_validate(dict(case) | {"given": answer.eyes, "right": right}))
        if answers:
            note_view(
                db,
                "test_cases_viewed",
                attempt_id=attempt.id,
                study_ids=[one.case.study_id for one in answers],
            )
        return AttemptView(**dict(_marks(attempt, answers)), cases=cases)


def marks_of(db: Session, attempt: Attempt) -> AttemptMarks:
    return _marks(attempt, _marked(db, attempt))


def _marked(db: Session, attempt: Attempt) -> Sequence[AttemptAnswer]:
    return attempts.answers_in(db, attempt) if attempt.finished_at else []


def _marks(attempt: Attempt, answers: Sequence[AttemptAnswer]) -> AttemptMarks:
    marks = AttemptMarks(
        id=attempt.id,
        set_id=attempt.set_id,
        set_name=attempt.case_set.name,
        grader_id=attempt.grader_id,
        grader=attempt.grader.shown_name,
        number=attempt.number,
        finished_at=attempt.finished_at,
    )
    if attempt.finished_at:
        marks.sensitivity, marks.specificity = _right(answers, "refer"), _right(answers, "no_refer")
    return marks


def _right(answers: Sequence[AttemptAnswer], wanted: Agreed) -> EyesRight:
    """Calling such an eye ungradable is wrong. The interval allows for a case's two eyes being alike."""
    eyes = [
        (number, given == agreed)
        for number, answer in enumerate(answers)
        for given, agreed in _verdicts(answer)
        if agreed == wanted
    ]
    cases, hits = np.array(eyes, int).reshape(-1, 2).T
    return EyesRight(right=int(hits.sum()), of=len(hits), share=share(hits.astype(bool), Sample.whole(cases)))


def _verdicts(answer: AttemptAnswer) -> list[tuple[Agreed, Agreed]]:
    """What was given and what is agreed, for each eye."""
    assert answer.eyes
    return [(case_sets.as_agreed(answer.eyes[one.eye]["grade"]), one.agreed) for one in answer.case.eyes]
