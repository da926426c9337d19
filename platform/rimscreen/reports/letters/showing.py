"""Letters and mailings as one user sees them, as data and as PDFs."""

from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, aliased, contains_eager

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.records import letters, register
from rimscreen.records.results import result_of
from rimscreen.records.studies import get_study, readable_studies
from rimscreen.records.tables.letters import Letter, LetterKind, LetterState, Mailing
from rimscreen.records.tables.studies import Study
from rimscreen.reports.letters import languages, mailings
from rimscreen.reports.letters.writing import Reader, Writer, cases_of, letters_pdf, sheets_in
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import StudyView, present_study

RECENT_MAILINGS = 30


class LetterView(BaseModel):
    id: int
    created_at: datetime
    study_id: int | None = Field(description="None if the study has no photographs left.")
    patient_id: str
    name: str | None
    visit_date: date | None
    kind: LetterKind
    urgent: bool
    state: LetterState
    hold: str | None = Field(description="Why it must wait: `died`, `grading`, `flag` or `mismatch`.")
    current: bool = Field(description="It may be posted: no later letter replaces it, and the patient lives.")
    mailing_id: int | None
    kept: bool = Field(description="Its words are stored, and `letters/ID.pdf` gives them.")
    language: str | None
    untranslated: bool = Field(description="The patient asked for another language than it has.")
    addressed: bool
    to_doctor: bool
    sent_at: datetime | None
    sender: str | None
    next_steps: list[str]


class LetterList(BaseModel):
    letters: list[LetterView]


class MailingSummary(BaseModel):
    id: int
    created_at: datetime
    site: str
    author: str
    count: int
    unsent: int


class MailingView(MailingSummary):
    letters: list[LetterView]


class SiteLetters(BaseModel):
    site: str
    ready: int
    held: int


class Outbox(BaseModel):
    sites: list[SiteLetters]
    mailings: list[MailingSummary] = Field(
        description="All that wait to be marked as sent, then recent ones."
    )


def present_outbox(db: Session, user: User) -> Outbox:
    count, ready = sa.func.count(), sa.func.count().filter(mailings.ready())
    owed = (
        sa.select(Study.site_id, ready, count)
        .join(Letter)
        .where(Letter.state == "owed", letters.is_awaited())
    )
    tallies = {
        site_id: (some, every - some) for site_id, some, every in db.execute(owed.group_by(Study.site_id))
    }
    own = sa.select(Mailing).where(at_sites_of(user, Mailing.site_id)).order_by(Mailing.id.desc())
    waiting = own.where(Mailing.id.in_(sa.select(Letter.mailing_id).filter_by(state="printed")))
    shown = dict.fromkeys([*db.scalars(waiting), *db.scalars(own.limit(RECENT_MAILINGS))])
    sizes = sa.select(Letter.mailing_id, count, count.filter(Letter.state == "printed"))
    sizes = sizes.where(Letter.mailing_id.in_([one.id for one in shown]), Letter.state != "dropped")
    counted = {number: rest for number, *rest in db.execute(sizes.group_by(Letter.mailing_id))}
    return Outbox(
        sites=[
            SiteLetters(site=site.name, ready=tally[0], held=tally[1])
            for site in sites_of(db, user)
            for tally in [tallies.get(site.id, (0, 0))]
        ],
        mailings=[_summary(one, *counted[one.id]) for one in shown if one.id in counted],
    )


def _summary(mailing: Mailing, count: int, unsent: int) -> MailingSummary:
    who = {"site": mailing.site.name, "author": mailing.author.shown_name}
    return MailingSummary(id=mailing.id, created_at=mailing.created_at, count=count, unsent=unsent, **who)


def view_mailing(programme: Programme, user: User, mailing_id: int) -> MailingView:
    with showing(programme, user) as db:
        mailing = mailings.get_mailing(db, user, mailing_id)
        found = _find(db, Letter.mailing_id == mailing.id)
        _note(db, list(found), mailing=mailing.id)
        summary = _summary(mailing, len(found), sum(letter.state == "printed" for letter in found))
        return MailingView(**summary.model_dump(), letters=list(found.values()))


def print_mailing(programme: Programme, user: User, mailing_id: int) -> bytes:
    """As often as it is asked for. It leaves out whatever must no longer be posted."""
    with showing(programme, user) as db:
        found = _find(db, Letter.mailing_id == mailings.get_mailing(db, user, mailing_id).id)
        current = [letter for letter, view in found.items() if view.current]
        if not current:
            raise Conflict("None of this mailing's letters is to be posted now.", code="no_letters")
        _note(db, current, mailing=mailing_id)
        sheets = [sheet for letter in current for sheet in sheets_in(letter.content)]
        return letters_pdf(db, f"Letters, mailing {mailing_id}", sheets)


def print_kept(programme: Programme, user: User, letter_id: int) -> bytes:
    """What was printed, word for word."""
    with showing(programme, user) as db:
        theirs = at_sites_of(user, Study.site_id) | readable_studies(user)
        for letter, view in _find(db, Letter.id == letter_id, theirs, Letter.content.is_not(None)).items():
            _note(db, [letter])
            stamp = "" if view.current else "Copy for the record. Do not post it."
            return letters_pdf(db, f"Letter {letter.id}", sheets_in(letter.content), stamp)
        raise NotFound("There is no such printed letter.")


def print_letter(programme: Programme, user: User, study_id: int, reader: Reader) -> bytes:
    """As it would be written today. Reading it marks nothing as sent."""
    with showing(programme, user) as db:
        study = get_study(db, user, study_id, elsewhere=True)
        shown = present_study(user, study, "listed").result
        news = letters.news_of(result_of(db, study), ())
        if not (shown and news):
            raise Conflict("The study has no final outcome yet, so it has no letter.", code="no_outcome")
        hold = db.scalar(
            sa.select(letters.hold_on(sa.literal(news.kind))).select_from(Study).filter_by(id=study.id)
        )
        if hold == "died":
            raise Conflict("The patient is recorded as having died, so no letter is written.", code="died")
        note_view(db, "letters_viewed", study.id)
        sheet = Writer(db).write(cases_of(db, {study: news})[study], reader)
        stamp = f"Draft. {letters.HOLDS[hold]}" if hold else ""
        return letters_pdf(db, f"Letter, study {study.id}", [sheet], stamp)


def view_letters(programme: Programme, user: User, study_id: int) -> LetterList:
    with showing(programme, user) as db:
        study = get_study(db, user, study_id, elsewhere=True)
        note_view(db, "letters_viewed", study.id)
        return LetterList(letters=present_letters(db, present_study(user, study, "listed")))


def present_letters(db: Session, study: StudyView) -> list[LetterView]:
    """None to someone who is grading it, whom they would tell of its earlier result."""
    unmasked = study.result or study.stage is not None
    return list(_find(db, Letter.study_id == study.id).values()) if unmasked else []


def _note(db: Session, some: list[Letter], **details: int) -> None:
    note_view(db, "letters_viewed", None, study_ids=[letter.study_id for letter in some], **details)


def _find(db: Session, *which: sa.ColumnElement[bool]) -> dict[Letter, LetterView]:
    later = aliased(Letter)
    is_last = ~sa.exists().where(
        later.study_id == Letter.study_id, later.id > Letter.id, later.state != "dropped"
    )
    query = sa.select(Letter, letters.hold_on(Letter.kind), is_last).join(Letter.study)
    query = query.where(Letter.state != "dropped", *which).order_by(Letter.id)
    rows = db.execute(query.options(contains_eager(Letter.study).joinedload(Study.patient))).all()
    return {letter: _present(db, letter, hold, bool(last)) for letter, hold, last in rows}


def _present(db: Session, letter: Letter, hold: str | None, is_last: bool) -> LetterView:
    assert letter.study.patient
    patient, sheets = register.surviving(db, letter.study.patient), sheets_in(letter.content)
    language = sheets[0]["language"] if sheets else None
    return LetterView(
        id=letter.id,
        created_at=letter.created_at,
        study_id=None if letter.study.state == "empty" else letter.study_id,
        patient_id=patient.identifier,
        name=patient.name,
        visit_date=letter.visit_date,
        kind=letter.kind,
        urgent=letter.urgent,
        state=letter.state,
        hold=hold if letter.state in letters.UNSENT else None,
        current=is_last and hold != "died" and letter.state in ("printed", "sent"),
        mailing_id=letter.mailing_id,
        kept=bool(sheets),
        language=language,
        untranslated=bool(
            language and patient.language and not languages.meant_by(patient.language, [language])
        ),
        addressed=bool(patient.address),
        to_doctor=len(sheets) > 1,
        sent_at=letter.sent_at,
        sender=letter.sender.shown_name if letter.sender else None,
        next_steps=mailings.steps_for(letter, hold, is_last=is_last),
    )
