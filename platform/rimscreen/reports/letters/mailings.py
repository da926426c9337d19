"""Printing a site's letters together. A letter stays on the failsafe list until someone says it was sent."""

from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import EventKind
from rimscreen.core.database import MAX_ID, lock, now
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.records import letters, register, routine
from rimscreen.records.letters import News
from rimscreen.records.tables.letters import Letter, Mailing
from rimscreen.records.tables.studies import Study
from rimscreen.reports.letters.writing import Writer, cases_of

MOST_LETTERS = 1000  # in one mailing


class NewMailing(Entry):
    site: str | None = None
    study_id: int | None = Field(None, ge=1, le=MAX_ID, description="Only this study's letter.")


class MailingStep(Entry):
    step: Literal["sent", "put_back"] = Field(description="`put_back` says that none of it was sent.")


class LetterStep(Entry):
    step: Literal["put_back", "told", "again"] = Field(
        description="It was printed but not sent; the patient was told in another way; or it is owed again."
    )


def ready() -> sa.ColumnElement[bool]:
    """Of a letter with its study."""
    return (Letter.state == "owed") & letters.hold_on(Letter.kind).is_(None)


def start_mailing(db: Session, user: User, new: NewMailing) -> Mailing:
    """With nothing new to print, it gives the latest that waits, so a repeat prints nothing twice."""
    site_id = site_for(db, user, new.site).id
    chosen = (Study.site_id == site_id) & (Study.id == new.study_id if new.study_id else sa.true())
    first = (Letter.urgent.desc(), Letter.kind.startswith("refer").desc(), Letter.id)
    owed = sa.select(Letter.id).join(Letter.study).where(chosen, ready()).order_by(*first).limit(MOST_LETTERS)
    found = _lock(db, Letter.id.in_(db.scalars(owed).all()), ready())
    if not found:
        waiting = sa.select(Mailing).join(Letter).join(Letter.study).where(chosen, Letter.state == "printed")
        if mailing := db.scalar(
            waiting.filter(Mailing.site_id == site_id).order_by(Mailing.id.desc()).limit(1)
        ):
            return mailing
        raise Conflict("No letter is ready to print.", code="no_letters")
    mailing = Mailing(site_id=site_id, author_id=user.id)
    db.add(mailing)
    db.flush()
    writer, cases = Writer(db), cases_of(db, {one.study: News.told_by(one) for one in found})
    for letter in found:
        case = cases[letter.study]
        assert case.patient
        letter.state, letter.mailing_id, letter.patient_id = "printed", mailing.id, case.patient.id
        has_doctor = case.patient.doctor or case.patient.doctor_address
        letter.content = {
            "patient": writer.write(case, "patient"),
            "doctor": writer.write(case, "doctor") if has_doctor else None,
        }
    _record(db, user, "letters_printed", found, mailing=mailing.id)
    return mailing


def get_mailing(db: Session, user: User, mailing_id: int) -> Mailing:
    if found := db.scalar(
        sa.select(Mailing).filter_by(id=mailing_id).where(at_sites_of(user, Mailing.site_id))
    ):
        return found
    raise NotFound("There is no such mailing.")


def take_mailing_step(db: Session, user: User, mailing_id: int, new: MailingStep) -> None:
    its_own = Letter.mailing_id == get_mailing(db, user, mailing_id).id
    unsent = _lock(db, its_own, Letter.state.in_(["printed", "overtaken"]), Letter.sent_at.is_(None))
    printed = [letter for letter in unsent if letter.state == "printed"]
    was_sent = db.scalar(sa.select(sa.exists().where(its_own, Letter.sent_at.is_not(None))))
    if new.step == "put_back":
        if was_sent:
            raise Conflict("The mailing has been marked as sent. A study's page can send its letter again.")
        _put_back(db, user, unsent)
    elif printed:
        dead = _lock(db, its_own, Letter.state == "printed", routine.has_died(Study.patient_id))
        _put_back(db, user, dead)  # they were left out of the PDF
        _finish(db, user, [letter for letter in printed if letter not in dead], "sent")
    elif not was_sent:
        raise Conflict("Its letters have been put back or are out of date, so none was marked as sent.")


def take_letter_step(db: Session, user: User, letter_id: int, new: LetterStep) -> None:
    found = _lock(db, Letter.id == letter_id, at_sites_of(user, Study.site_id), Study.state != "erased")
    if not found:
        raise NotFound("There is no such letter.")
    (letter,) = found
    hold = db.scalar(
        sa.select(letters.hold_on(Letter.kind)).join_from(Letter, Study).where(Letter.id == letter.id)
    )
    theirs = letters.letters_of(db, [letter.study_id])[letter.study_id]
    if new.step not in steps_for(letter, hold, is_last=letter in theirs[-1:]):
        raise Conflict("The letter has changed since you looked, so nothing was done. Look at it again.")
    if new.step == "put_back":
        _put_back(db, user, found)
    elif new.step == "told":
        assert letter.study.patient
        letter.patient_id = register.surviving(db, letter.study.patient).id
        _finish(db, user, found, "told")
    else:
        letter.state = "repeated"
        letters.heed(db, letter.study_id)
        _record(db, user, "letters_repeated", found)


def steps_for(letter: Letter, hold: str | None, *, is_last: bool) -> list[str]:
    if letter.state in ("printed", "overtaken"):
        return ["put_back"]
    if letter.state == "owed":
        return [] if hold else ["told"]
    return ["again"] if is_last and hold != "died" and letter.state in ("sent", "told", "earlier") else []


def _lock(db: Session, *which: sa.ColumnElement[bool]) -> Sequence[Letter]:
    """By their studies, and then afresh."""
    lock(db, Study, Study.id.in_(db.scalars(sa.select(Study.id).join(Letter).where(*which)).all()))
    with_study = joinedload(Letter.study).options(joinedload(Study.patient), joinedload(Study.site))
    query = sa.select(Letter).join(Letter.study).where(*which).options(with_study).order_by(Letter.id)
    return db.scalars(query.execution_options(populate_existing=True)).all()


def _put_back(db: Session, user: User, unsent: Sequence[Letter]) -> None:
    for letter in unsent:
        letter.state = "owed" if letter.state == "printed" else "dropped"
        letter.mailing_id = letter.patient_id = letter.content = None
        letters.heed(db, letter.study_id)
    _record(db, user, "letters_put_back", unsent)


def _finish(db: Session, user: User, done: Sequence[Letter], state: Literal["sent", "told"]) -> None:
    for letter in done:
        letter.state, letter.sent_at, letter.sender_id = state, now(), user.id
    _record(db, user, "letters_sent" if state == "sent" else "letters_told", done)


def _record(db: Session, user: User, kind: EventKind, some: Sequence[Letter], **details: int) -> None:
    if some:
        record(db, user, kind, None, study_ids=[letter.study_id for letter in some], **details)
