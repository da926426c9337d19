"""Matching a hospital's answers to referrals, and recording them.

A sheet only adds: it changes no attendance and no diagnosis. So the same one twice changes nothing, and an
old one cannot undo a correction.
"""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, contains_eager

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.core import formats, zone
from rimscreen.core.database import lock
from rimscreen.core.problems import Conflict, Problem
from rimscreen.core.programme import Programme
from rimscreen.follow_up import diagnosing, steps
from rimscreen.follow_up.answer_sheets import SheetRow, read_answers
from rimscreen.intake.queries import date_order
from rimscreen.records import diagnoses, follow_ups, register
from rimscreen.records.diagnoses import CONDITIONS, Diagnosed
from rimscreen.records.people import Person, in_words
from rimscreen.records.studies import shown_studies
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import EYES, Study

ROWS_A_TRANSACTION = 50
NOT_REFERRED = "No patient with this id has a referral at your sites."

AnswerStatus = Literal["new", "known", "refused"]


class AnswerLine(BaseModel):
    sheet: int
    row: int
    patient_id: str
    attended_on: date | None
    diagnoses: Diagnosed
    study_id: int | None = None
    status: AnswerStatus = Field("refused", description="`new` is to be recorded, or now has been.")
    reason: str | None = None

    def refuse(self, reason: str) -> None:
        self.status, self.reason = "refused", reason


class Answers(BaseModel):
    lines: list[AnswerLine] = Field(description="One for every row.")
    counts: dict[AnswerStatus, int]
    digest: str = Field(description="Of what would be recorded. Give it back, to record only that.")

    @classmethod
    def of(cls, lines: list[AnswerLine]) -> "Answers":
        new = "".join(line.model_dump_json() for line in lines if line.status == "new")
        statuses: tuple[AnswerStatus, ...] = ("new", "known", "refused")
        counts = {status: sum(line.status == status for line in lines) for status in statuses}
        return cls(lines=lines, counts=counts, digest=hashlib.sha256(new.encode()).hexdigest())

    def study_ids(self) -> list[int]:
        return sorted({line.study_id for line in self.lines if line.study_id})


@dataclass
class Referred:
    """A study's referral, as it will be once the rows matched so far are recorded."""

    referral: FollowUp
    study: Study
    attended_on: date | None
    diagnosed: Diagnosed
    masked: bool
    lines: list[AnswerLine] = field(default_factory=list)

    @property
    def day(self) -> date:
        return self.study.visit_date or zone.day_of(self.study.created_at)

    def is_over_by(self, day: date) -> bool:
        return self.referral.state == "closed" or bool(self.attended_on and self.attended_on < day)


def preview(db: Session, user: User, data: bytes) -> Answers:
    return _plan(db, user, data)[0]


def apply(programme: Programme, user: User, data: bytes, digest: str | None) -> Answers:
    """A few rows at a time. If it is cut short, the same sheet again records the rest."""
    with programme.database.read() as db:
        planned, whose = _plan(db, user, data)
    if digest and digest != planned.digest:
        raise Conflict("The referrals have changed since the preview. Look at it again.", code="stale_page")
    new = iter(sorted((one for one in planned.lines if one.status == "new"), key=_by_day))
    while some := list(itertools.islice(new, ROWS_A_TRANSACTION)):
        with programme.database.write(bulk=True) as db:
            studies = {one.id: one for one in lock(db, Study, Study.id.in_([one.study_id for one in some]))}
            for line in some:
                assert line.study_id
                try:
                    _record(db, user, line, studies[line.study_id], whose[line.study_id])
                except Problem as fault:
                    line.refuse(str(fault))
    done = Answers.of(planned.lines)
    with programme.database.write() as db:
        record(db, user, "answers_applied", study_ids=done.study_ids(), recorded=done.counts["new"])
    return done


def _record(db: Session, user: User, line: AnswerLine, study: Study, patient_id: int | None) -> None:
    referral, diagnosed = follow_ups.current(db, study.id), diagnoses.of_studies(db, [study.id])[study.id]
    moved = study.patient_id != patient_id or study.state in ("empty", "erased")
    if moved or not referral or any(diagnosed.get(eye, one) != one for eye, one in line.diagnoses.items()):
        raise Conflict("Its referral changed just now. Send the sheet again.")
    if referral.state != "attended":
        steps.take_step(db, user, study.id, "referral", steps.NewStep(step="attended", day=line.attended_on))
    for eye, condition in line.diagnoses.items():
        diagnoses.diagnose(db, user, referral, eye, condition)


def _by_day(line: AnswerLine | SheetRow) -> date:
    return line.attended_on or date.min


def _plan(db: Session, user: User, data: bytes) -> tuple[Answers, dict[int, int | None]]:
    """And whose each study is."""
    rows = read_answers(data, date_order(db))
    sites = sites_of(db, user)
    records = _records(db, sites, {key_of(row.patient_id) or "" for row in rows})
    patients = register.survivors(db, itertools.chain(*records.values()))
    referred = _referred(db, user, [patient.id for patient in patients])
    lines = []
    # By day, since an earlier attendance settles which referral a later one answers.
    for row in sorted(rows, key=_by_day):
        said = {"patient_id": row.patient_id, "attended_on": row.attended_on, "diagnoses": row.diagnosed}
        lines.append(line := AnswerLine(sheet=row.sheet, row=row.number, reason=row.fault, **said))
        if not row.fault:
            try:
                patient = _patient(db, row, records[key_of(row.patient_id) or ""], sites, referred)
                _match(line, _referral(row, referred[patient.id]))
            except Problem as fault:
                line.refuse(str(fault))
    everyone = list(itertools.chain(*referred.values()))
    for one in everyone:
        _settle(one)
    lines.sort(key=lambda line: (line.sheet, line.row))
    return Answers.of(lines), {one.study.id: one.study.patient_id for one in everyone}


def _records(db: Session, sites: Sequence[Site], keys: set[str]) -> dict[str, list[Patient]]:
    """Those with each id in the registers of these sites, merged or not."""
    sharing = sa.select(Site.id).where(Site.register_id.in_({site.register_id for site in sites}))
    called = sa.select(Patient).where(Patient.key.in_(keys), Patient.site_id.in_(sharing))
    found = defaultdict(list)
    for patient in db.scalars(called.where(Patient.erased_at.is_(None)).order_by(Patient.id)):
        found[patient.key].append(patient)
    return found


def _referred(db: Session, user: User, patient_ids: list[int]) -> dict[int | None, list[Referred]]:
    """Each patient's, the earliest visit first."""
    query = (
        sa.select(FollowUp, Study)
        .join(Study)
        .join(Study.site)
        .options(contains_eager(Study.site))
        .where(Study.patient_id.in_(patient_ids), shown_studies(user))
        .where(FollowUp.track == "referral", FollowUp.ended_at.is_(None))
    )
    rows = db.execute(query).all()
    ids = [study.id for _, study in rows]
    diagnosed, masked = diagnoses.of_studies(db, ids), diagnosing.masked_from(db, user, ids)
    everyone = [Referred(one, its, one.attended_on, diagnosed[its.id], its.id in masked) for one, its in rows]
    found = defaultdict(list)
    for one in sorted(everyone, key=lambda one: (one.day, one.study.id)):
        found[one.study.patient_id].append(one)
    return found


def _patient(
    db: Session,
    row: SheetRow,
    records: list[Patient],
    sites: Sequence[Site],
    referred: dict[int | None, list[Referred]],
) -> Patient:
    # A site that is none of ours is the hospital's own.
    if site := next((site for site in sites if site.name.casefold() == (row.site or "").casefold()), None):
        records = [one for one in records if one.site.register_id == site.register_id]
    if not any(referred[one.id] for one in register.survivors(db, records)):
        raise Problem(NOT_REFERRED)
    if row.study_id:
        theirs = {one: referred[register.surviving(db, one).id] for one in records}
        records = [one for one in records if any(its.study.id == row.study_id for its in theirs[one])]
        if not records:
            raise Problem(f"Study {row.study_id} is not a referred study of this patient.")
    said = Person(name=row.name, birth_date=row.birth_date)
    differing = {
        one: [detail for detail, agrees in register.agreement(db, one, said).items() if not agrees]
        for one in records
    }
    fitting = register.survivors(db, (one for one in records if not differing[one]))
    if not fitting:
        raise Problem(f"The patient with this id has another {in_words(differing[records[0]])}.")
    if len(fitting) > 1:
        raise Problem("More than one patient has this id. Give the birth date, the site or the study id.")
    return fitting[0]


def _referral(row: SheetRow, theirs: list[Referred]) -> Referred:
    assert row.attended_on
    if not theirs:
        raise Problem(NOT_REFERRED)
    named = [one for one in theirs if row.study_id in (None, one.study.id)]
    named = [one for one in named if row.visit_date in (None, one.study.visit_date)]
    if not named:
        raise Problem(f"The patient has no referral from a screening on {_days(row.visit_date)}.")
    before = [one for one in named if (one.study.visit_date or date.min) <= row.attended_on]
    if not before:
        raise Problem(f"The patient was screened on {_days(named[0].day)}, after that day.")
    *earlier, latest = before
    if rivals := [one for one in earlier if not one.is_over_by(latest.day)]:
        days = _days(*(one.day for one in (*rivals, latest)))
        raise Problem(f"The patient was referred on {days}. Give the screening date or the study id.")
    return latest


def _days(*days: date | None) -> str:
    return " and ".join(formats.day(day) for day in days if day)


def _match(line: AnswerLine, referred: Referred) -> None:
    line.study_id, referral = referred.study.id, referred.referral
    assert line.attended_on
    if referral.state == "closed":
        raise Problem("The referral was closed. If the patient came after all, reopen it first.")
    if referred.masked and referred.diagnosed:
        raise Problem("The study is being graded again, so its diagnoses are hidden from those who grade.")
    for eye, condition in line.diagnoses.items():
        if (recorded := referred.diagnosed.get(eye, condition)) != condition:
            raise Problem(
                f"The {EYES[eye]} eye is recorded as {CONDITIONS[recorded].lower()}. If that is wrong, "
                "correct it on the study's page."
            )
    if referral.state != "attended":
        steps.check_attendance(referred.study, referral, line.attended_on)
    referred.attended_on = referred.attended_on or line.attended_on
    referred.lines.append(line)


def _settle(referred: Referred) -> None:
    """Gives the status of each row that was matched to this referral."""
    attended_on, known = referred.referral.attended_on, set(referred.diagnosed)
    said = {eye: {one.diagnoses.get(eye) for one in referred.lines} - {None} for eye in EYES}
    for line in referred.lines:
        if disputed := [EYES[eye] for eye in line.diagnoses if len(said[eye]) > 1]:
            line.refuse(f"Another row gives this patient's {disputed[0]} eye another diagnosis.")
            continue
        line.status = "known" if attended_on and known >= set(line.diagnoses) else "new"
        if attended_on and attended_on != line.attended_on:
            line.reason = f"The attendance stays on {_days(attended_on)}."
        attended_on, known = attended_on or line.attended_on, known | set(line.diagnoses)
