"""Test sets, which seniors build from decided studies."""

import random
from collections.abc import Sequence
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import MAX_ID, lock
from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.grading.queries import IS_FINAL
from rimscreen.records.research import MAY_SERVE_RESEARCH
from rimscreen.records.results import results_of
from rimscreen.records.studies import get_study, shown_studies, studies_of
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import Grade, Verdict
from rimscreen.records.tables.studies import EYES, Placement, Study
from rimscreen.records.tables.training import Agreed, AttemptAnswer, CaseEye, CaseSet, SetCase
from rimscreen_models.results import Eye

MOST_CASES = 200

_IN_PLACE = (
    sa.exists()
    .where(
        Placement.photograph_id == CaseEye.photograph_id,
        Placement.study_id == SetCase.study_id,
        Placement.eye == CaseEye.eye,
        Placement.replaced_at.is_(None),
    )
    .correlate(CaseEye, SetCase)
)
# Asked at each use: the patient may opt out, or a photograph turn out to be another's or the other eye's.
IN_USE = sa.exists().where(Study.id == SetCase.study_id, MAY_SERVE_RESEARCH).correlate(
    SetCase
) & ~sa.exists().where(CaseEye.case_id == SetCase.id, ~_IN_PLACE).correlate(SetCase)

Count = Annotated[int, Field(ge=0, le=MOST_CASES)]


class NewSet(Entry):
    name: str = Field(min_length=1, max_length=100)


class SetState(Entry):
    open: bool = Field(description="Whether graders may begin it.")


class NewCase(Entry):
    study_id: int = Field(ge=1, le=MAX_ID)


class Draw(Entry):
    """How many studies to add at random, by their final grade."""

    refer: Count = 0
    no_refer: Count = 0
    ungradable: Count = 0


class Teaching(Entry):
    agreed: dict[Eye, Agreed] = Field(description="For each eye that has a photograph.")
    note: str = Field("", max_length=MAX_TEXT)


def sets_for(db: Session, user: User) -> list[CaseSet]:
    own = {site.id for site in sites_of(db, user)}
    sets = db.scalars(sa.select(CaseSet).order_by(CaseSet.id.desc()))
    return [one for one in sets if not one.site_ids or own.intersection(one.site_ids)]


def get_set(db: Session, user: User, set_id: int) -> CaseSet:
    if found := next((one for one in sets_for(db, user) if one.id == set_id), None):
        return found
    raise NotFound("There is no such test set.")


def lock_set(db: Session, user: User, set_id: int) -> CaseSet:
    return lock(db, CaseSet, CaseSet.id == get_set(db, user, set_id).id)[0]


def add_set(db: Session, senior: User, new: NewSet) -> CaseSet:
    site_ids = [] if may_administer(senior) else [site.id for site in sites_of(db, senior)]
    case_set = CaseSet(name=new.name, author_id=senior.id, site_ids=site_ids)
    db.add(case_set)
    db.flush()
    record(db, senior, "test_set_changed", set_id=case_set.id, change="added")
    return case_set


def set_state(db: Session, senior: User, set_id: int, state: SetState) -> None:
    case_set = lock_set(db, senior, set_id)
    if state.open and not db.scalar(sa.select(SetCase.id).where(SetCase.set_id == set_id, IN_USE).limit(1)):
        raise Conflict("Add some cases first.")
    case_set.open = state.open
    record(db, senior, "test_set_changed", set_id=set_id, change="opened" if state.open else "closed")


def add_case(db: Session, senior: User, set_id: int, new: NewCase) -> int:
    case_set, study = lock_set(db, senior, set_id), get_study(db, senior, new.study_id)
    if db.scalar(sa.select(SetCase.id).filter_by(set_id=set_id, study_id=study.id)):
        raise Conflict("That study is in the set already.")
    if not db.scalar(sa.select(Study.id).where(Study.id == study.id, MAY_SERVE_RESEARCH)):
        raise Conflict("That patient has opted out of research, which includes test sets.")
    if not db.scalar(_candidates(senior, set_id).where(Study.id == study.id)):
        raise Conflict("A case needs a study that graders have finished, with a photograph of a known eye.")
    return _add_cases(db, senior, case_set, [study.id])


def draw(db: Session, senior: User, set_id: int, wanted: Draw) -> int:
    """How many were added, which is fewer if the programme has no more."""
    case_set = lock_set(db, senior, set_id)
    study_ids: list[int] = []
    for outcome, count in wanted.model_dump().items():
        like = _candidates(senior, set_id).where(Grade.outcome == outcome)
        study_ids += db.scalars(like.order_by(sa.func.random()).limit(count))
    random.shuffle(study_ids)  # so that a case's id does not tell its answer
    return _add_cases(db, senior, case_set, study_ids)


def case_facts(agreed: dict[Eye, Agreed], note: str) -> Facts:
    answers = {f"the {EYES[eye]} eye's answer": verdict.replace("_", " ") for eye, verdict in agreed.items()}
    return answers | {"the teaching note": note}


def teach(db: Session, senior: User, case_id: int, teaching: Teaching, seen: Facts | None = None) -> SetCase:
    """Earlier attempts are marked by the new answer too."""
    case = _lock_case(db, senior, case_id)
    require_unchanged(seen, case_facts({one.eye: one.agreed for one in case.eyes}, case.note))
    if set(teaching.agreed) != {one.eye for one in case.eyes}:
        raise Problem("Give an answer for each eye that has a photograph, and no other.")
    for one in case.eyes:
        one.agreed = teaching.agreed[one.eye]
    case.note = teaching.note
    record(db, senior, "test_set_changed", set_id=case.set_id, change="answer", case_id=case.id)
    return case


def remove_case(db: Session, senior: User, case_id: int) -> None:
    case = _lock_case(db, senior, case_id)
    record(db, senior, "test_set_changed", case.study_id, set_id=case.set_id, change="case_removed")
    delete_cases(db, SetCase.id == case.id)


def delete_cases(db: Session, which: sa.ColumnElement[bool]) -> None:
    """With their notes, and the answers that were given to them."""
    ids = db.scalars(sa.select(SetCase.id).where(which)).all()
    db.execute(sa.delete(AttemptAnswer).where(AttemptAnswer.case_id.in_(ids)))
    db.execute(sa.delete(CaseEye).where(CaseEye.case_id.in_(ids)))
    db.execute(sa.delete(SetCase).where(SetCase.id.in_(ids)))


def _lock_case(db: Session, senior: User, case_id: int) -> SetCase:
    if set_id := db.scalar(sa.select(SetCase.set_id).filter_by(id=case_id)):
        lock_set(db, senior, set_id)
        if case := db.get(SetCase, case_id):
            return case
    raise NotFound("There is no such case.")


def _candidates(senior: User, set_id: int) -> sa.Select[int]:
    """Joined to the grade that decided each."""
    placed = sa.exists().where(
        Placement.study_id == Study.id, Placement.replaced_at.is_(None), Placement.eye.is_not(None)
    )
    taken = sa.select(SetCase.study_id).filter_by(set_id=set_id)
    return (
        sa.select(Study.id)
        .join(Decision, Decision.study_id == Study.id)
        .join(Grade, Grade.id == Decision.grade_id)
        .where(shown_studies(senior), IS_FINAL, MAY_SERVE_RESEARCH, placed, Study.id.not_in(taken))
    )


def _add_cases(db: Session, senior: User, case_set: CaseSet, study_ids: Sequence[int]) -> int:
    """Each eye has the photograph that stands for it in the result, and the final grade as its answer."""
    held = db.scalars(sa.select(sa.func.count()).where(SetCase.set_id == case_set.id)).one()
    if held + len(study_ids) > MOST_CASES:
        raise Problem(f"A test set holds up to {MOST_CASES} cases.")
    results = results_of(db, db.scalars(studies_of(senior).where(Study.id.in_(study_ids))).all())
    added = []
    for result in (results[one] for one in study_ids if one in results):
        verdicts = result.decision.grade.verdicts if result.decision and result.decision.grade else {}
        eyes = [
            CaseEye(eye=eye, photograph_id=shown.photograph.id, agreed=as_agreed(verdict))
            for eye, verdict in verdicts.items()
            if (shown := result.of_eye(eye))
        ]
        if eyes:
            db.add(SetCase(set_id=case_set.id, study_id=result.study.id, eyes=eyes))
            added.append(result.study.id)
    record(db, senior, "test_set_changed", set_id=case_set.id, change="cases_added", study_ids=added)
    return len(added)


def as_agreed(verdict: Verdict) -> Agreed:
    return "ungradable" if verdict == "absent" else verdict
