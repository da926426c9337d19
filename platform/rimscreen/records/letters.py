"""Which letter a study is owed: one whenever its result differs from what its patient was last told.

A decision or a move calls `heed`, and referrals are watched at every flush. The letters are settled as the
transaction commits, so that a result which lapses and comes back within one move owes nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple, cast

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased
from sqlalchemy.orm.attributes import get_history

from rimscreen.records import comparisons, register, routine
from rimscreen.records.results import Result, results_of
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.letters import Letter, LetterKind, LetterState
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Placement, Study

STUDIES_AT_ONCE = 1000
UNSENT: tuple[LetterState, ...] = ("owed", "printed")
DOUBTFUL: tuple[LetterState, ...] = ("overtaken", "repeated")
HOLDS = {
    "died": "Held: the patient is recorded as having died.",
    "grading": "Held until the study has been graded again.",
    "flag": "Held until a senior has settled a finding.",
    "mismatch": "Held until a manager has checked that the photographs are this patient's.",
}


class News(NamedTuple):
    """What a letter tells."""

    kind: LetterKind
    visit_date: date | None
    review_months: int | None = None
    urgent: bool = False

    @property
    def refers(self) -> bool:
        return self.kind.startswith("refer")

    @classmethod
    def told_by(cls, letter: Letter) -> "News":
        return cls(letter.kind, letter.visit_date, letter.review_months, letter.urgent)


def news_of(result: Result, told: Sequence[Letter]) -> News | None:
    day, decision = result.study.visit_date, result.decision
    if decision is None:
        return News("withdrawn", told[-1].visit_date) if told else None
    if referral := result.referral:
        return News(cast(LetterKind, f"refer_{referral.reason}"), day, urgent=referral.priority == "urgent")
    if decision.reasons:
        return News(cast(LetterKind, f"refer_{decision.reasons[0]}"), day)
    if decision.outcome == "ungradable":
        return News("ungradable", day)
    return News("early_review" if decision.review_months else "no_refer", day, decision.review_months)


def letters_of(db: Session, study_ids: Iterable[int]) -> dict[int, list[Letter]]:
    """Oldest first."""
    theirs = sa.select(Letter).where(Letter.study_id.in_(study_ids), Letter.state != "dropped")
    found = defaultdict(list)
    for letter in db.scalars(theirs.order_by(Letter.id)):
        found[letter.study_id].append(letter)
    return found


def gone_out(letters: Iterable[Letter]) -> list[Letter]:
    """Those that the patient has had, or may have."""
    return [letter for letter in letters if letter.state not in ("owed", "dropped")]


def hold_on(kind: sa.SQLColumnExpression[str]) -> sa.ColumnElement[str | None]:
    """Why a study's letter must wait, as one of `HOLDS`. Only a referral cannot be taken back by a grade."""
    # Not EXISTS, for which SQLite would read every open round and flag again for each letter.
    grading = Study.id.in_(sa.select(Grading.study_id).where(Grading.waits == sa.true()))
    flagged = Study.id.in_(sa.select(Flag.study_id).where(Flag.settled_at.is_(None)))
    return sa.case(
        (routine.has_died(Study.patient_id), "died"),
        (kind.startswith("refer"), sa.null()),
        (grading | (Study.state == "analysing"), "grading"),
        (Study.outcome.is_(None), sa.null()),
        (flagged, "flag"),
        (Study.id.in_(comparisons.in_doubt()), "mismatch"),
    )


def is_awaited() -> sa.ColumnElement[bool]:
    """Of a letter with its study. A visit after its patient's death is a mistake that someone must see."""
    deaths = routine.DEATHS.c
    came_after = sa.exists().where(deaths.patient_id == Study.patient_id, deaths.day < Study.visit_date)
    return Letter.state.in_(UNSENT) & (~routine.has_died(Study.patient_id) | came_after)


def heed(db: Session, *study_ids: int | None) -> None:
    """The caller holds their locks."""
    db.info.setdefault(heed, set()).update(filter(None, study_ids))


@sa.event.listens_for(Session, "after_flush")
def _watch(db: Session, _: object) -> None:
    for row in (*db.new, *db.dirty):
        if isinstance(row, FollowUp):
            heed(db, *get_history(row, "study_id").sum())  # the one that it left, too


@sa.event.listens_for(Session, "before_commit")
def _settle_heeded(db: Session) -> None:
    if db.in_nested_transaction() or db.info.get("erasing"):
        return
    db.flush()
    ids = sorted(db.info.pop(heed, ()))
    for start in range(0, len(ids), STUDIES_AT_ONCE):
        _settle_all(db, set(ids[start : start + STUDIES_AT_ONCE]))


def _settle_all(db: Session, ids: set[int]) -> None:
    for study_id, letters in letters_of(db, ids).items():
        study = db.get_one(Study, study_id)
        for letter in gone_out(letters):
            letter.study_id = _home_of(db, letter, study).id
            ids.add(letter.study_id)
    known = sa.select(Study).join(Study.patient).where(Study.id.in_(ids), Patient.erased_at.is_(None))
    studies = db.scalars(known).all()
    letters_now = letters_of(db, ids) if studies else {}
    for result in results_of(db, studies).values() if studies else ():
        _settle(db, result, letters_now[result.study.id])
        if result.referral:
            review_months = result.decision.review_months if result.decision else None
            routine.set_due(db, result.study, review_months, result.referral)


def _home_of(db: Session, letter: Letter, study: Study) -> Study:
    """A letter stays with whoever had it, when their photographs or another's record move."""
    if letter.patient_id is None or study.patient_id is None:
        return study
    person, owner = (
        register.surviving(db, db.get_one(Patient, one)) for one in (letter.patient_id, study.patient_id)
    )
    if person != owner:  # a merge was undone
        home = register.study_for(db, study.site_id, person, letter.visit_date)
        if home.state == "analysing" and not home.placements:  # it was made just now
            home.state = "empty"
        return home
    if study.state != "empty":
        return study
    was = aliased(Placement)
    moved = sa.select(Study).join(Study.placements).join(was, was.photograph_id == Placement.photograph_id)
    homes = db.scalars(moved.where(was.study_id == study.id).order_by(was.id.desc())).all()
    return next((home for home in homes if home.patient_id == person.id), study)


def _settle(db: Session, result: Result, letters: list[Letter]) -> None:
    told = gone_out(letters)
    news = news_of(result, told)
    amended = max((one.id for one in result.decisions if one.basis == "amendment"), default=0)

    def is_current(letter: Letter) -> bool:
        return News.told_by(letter) == news and letter.decision_id >= amended

    for letter in told:
        if letter.state == "printed" and not is_current(letter):
            letter.state = "overtaken"
    if told and is_current(told[-1]) and told[-1].state not in DOUBTFUL:
        news = None
    for letter in letters:
        if letter.state == "owed":
            # The latest letter is the last word, so an owed one must be later than any that has come back.
            if is_current(letter) and letter is letters[-1]:
                news = None
            else:
                letter.state = "dropped"
    if news:
        decision_id = max(one.id for one in result.decisions) if result.decisions else told[-1].decision_id
        db.add(Letter(study_id=result.study.id, decision_id=decision_id, state="owed", **news._asdict()))
