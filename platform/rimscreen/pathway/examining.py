"""Entering and correcting a visit's clinical data."""

from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.entry import MAX_TEXT, Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.grading import pressure
from rimscreen.grading.protocols import rules_in_force
from rimscreen.pathway.placing import lock_studies, refresh
from rimscreen.records import follow_ups
from rimscreen.records.examinations import Clinical, combined, examinations_in, has_raised_pressure
from rimscreen.records.plausibility import POSSIBLE_PRESSURES, doubts_about, is_possible
from rimscreen.records.register import study_on, surviving
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUpStep
from rimscreen.records.tables.studies import Study

SLIP_WITHIN = timedelta(hours=1)  # for taking back one's own typing, with the referral that it opened


class ClinicalEntry(Clinical):
    """A field that is left out stays as it is, and null clears one."""

    confirmed: bool = Field(False, description="Without it, an implausible value gets 409 `implausible`.")
    taken_on: date | None = Field(None, description="Only for what came with a retake, on a later day.")


class Withdrawal(Entry):
    reason: str = Field(min_length=1, max_length=MAX_TEXT)


def get_visit(db: Session, user: User, study_id: int) -> Study:
    """A study at the user's sites, though it may have no photograph yet."""
    visit = db.scalar(sa.select(Study).where(Study.id == study_id, at_sites_of(user, Study.site_id)))
    if visit is None or visit.state == "erased" or (visit.patient and visit.patient.erased_at):
        raise NotFound("There is no such study.")
    return visit


def home_of(db: Session, visit: Study) -> tuple[Study, date | None]:
    """Where a merge or a retake has taken what the visit brought, and its day there if that is another."""
    study = visit
    if visit.patient and visit.patient.merged_into_id:
        study = study_on(db, visit.site_id, surviving(db, visit.patient), visit.visit_date) or visit
    original = db.get(Study, study.retake_of_id) if study.retake_of_id else None
    if original and original.patient_id == study.patient_id and original.state != "empty":
        study = original
    return study, visit.visit_date if visit.visit_date != study.visit_date else None


def entries_on(db: Session, study: Study, day: date | None) -> list[Examination]:
    return [one for one in examinations_in(db, study.id) if one.taken_on == day]


def clinical_facts(clinical: Clinical) -> Facts:
    def in_words(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:g}" if isinstance(value, float) else str(value or "blank")

    return {
        f"the {name.replace('_', ' ')}": in_words(getattr(clinical, name)) for name in Clinical.model_fields
    }


def enter(db: Session, user: User, study_id: int, entry: ClinicalEntry, seen: Facts | None = None) -> Study:
    """Returns the study that has the data."""
    visit = get_visit(db, user, study_id)
    lock_studies(db, Study.id.in_([visit.id, home_of(db, visit)[0].id]))
    study, day = home_of(db, visit)
    if study.patient and study.patient.merged_into_id:
        raise Conflict("The patient has been merged with another record. Find them again.")
    if study.state == "empty" and study.patient is None:
        raise NotFound("There is no such study.")
    if study is visit and entry.taken_on not in (None, study.visit_date):
        day = entry.taken_on
        if not entries_on(db, study, day):
            raise Problem("The study has no clinical data of that day.")
    rows = entries_on(db, study, day)
    present = combined(rows)
    changes = _changes(entry, present, seen)
    if not changes:
        return study
    after = present.model_copy(update=changes)
    _check(after, present, entry.confirmed)
    # Each entry is corrected apart, so that it can go back to its own patient if a merge is undone.
    left_over = dict(changes)
    for row in rows:
        said = Clinical.model_validate(row).stated()
        if its_own := {name: changes[name] for name in said if name in changes}:
            _correct(db, user, row, Clinical(**said | its_own))
            left_over = {name: value for name, value in left_over.items() if name not in its_own}
    if (fresh := Clinical(**left_over)).stated():
        db.add(new_examination(db, user.id, study, day, fresh))
    record(db, user, "examination_recorded", study.id, fields=sorted(changes))
    if _was_a_slip(db, user, study, [row for row in rows if row.raised and row.replaced_at]):
        pressure.withdraw(db, user, study)
    refresh(db, user, Study.id == study.id)
    return study


def add_reported(
    db: Session, actor: Actor, author_id: int, study: Study, day: date | None, said: Clinical
) -> Examination | None:
    """What a manifest says. It overrules nothing, and sent again it cannot bring back what was corrected.

    The caller refreshes the study.
    """
    db.flush()
    lock_studies(db, Study.id == study.id)
    day = day if day != study.visit_date else None
    ever = db.scalars(sa.select(Examination).filter_by(study_id=study.id, taken_on=day))
    known = {item for row in ever for item in Clinical.model_validate(row).stated().items()}
    news = {name: value for name, value in said.stated().items() if (name, value) not in known}
    if not news:
        return None
    record(db, actor, "examination_recorded", study.id, fields=sorted(news))
    methods = {
        name: value for name, value in said.stated().items() if name.replace("method", "pressure") in news
    }
    row = new_examination(db, author_id, study, day, Clinical(**news | methods))
    db.add(row)
    db.flush()
    return row


def withdraw_referral(db: Session, user: User, study_id: int, withdrawal: Withdrawal) -> Study:
    study = get_visit(db, user, study_id)
    lock_studies(db, Study.id == study.id)
    if not pressure.rests_on_pressure(db, study):
        raise Conflict("The study has no referral that is for its pressure alone.")
    if has_raised_pressure(db, study.id):
        raise Conflict("The pressure is still raised. If it was entered wrongly, correct it first.")
    referral = follow_ups.current(db, study.id)
    pressure.withdraw(db, user, study)
    if referral:
        its_end = sa.update(FollowUpStep).filter_by(follow_up_id=referral.id, step="withdrawn")
        db.execute(its_end.values(note=withdrawal.reason))
    refresh(db, user, Study.id == study.id)
    return study


def new_examination(
    db: Session, author_id: int, study: Study, day: date | None, said: Clinical
) -> Examination:
    raised = bool(said.pressures) and max(said.pressures) >= rules_in_force(db).pressure_limit
    return Examination(study_id=study.id, author_id=author_id, taken_on=day, raised=raised, **said.stated())


def _changes(entry: ClinicalEntry, present: Clinical, seen: Facts | None) -> dict[str, Any]:
    """A page sends every field, so only those that differ from what it showed are meant."""
    said = entry.stated()
    if note := said.get("note"):
        said["note"] = "\n".join(note.splitlines())
    wanted, given = clinical_facts(Clinical(**said)), {}
    facts = clinical_facts(present)
    for name, fact in zip(Clinical.model_fields, wanted, strict=True):
        edited = not seen or seen.get(fact) != wanted[fact]
        if name in entry.model_fields_set and edited and wanted[fact] != facts[fact]:
            require_unchanged(seen, {fact: facts[fact]})
            given[name] = said.get(name)
    return given


def _check(after: Clinical, before: Clinical, confirmed: bool) -> None:
    for one in after.pressures:
        if not is_possible(one):
            low, high = POSSIBLE_PRESSURES
            raise Problem(f"Not saved. A pressure of {one:g} mmHg cannot be right: give {low} to {high}.")
    doubts = [one for one in doubts_about(after) if one not in doubts_about(before)]
    if doubts and not confirmed:
        raise Conflict(f"Not saved yet. {' '.join(doubts)} Correct it, or confirm it.", code="implausible")


def _correct(db: Session, user: User, row: Examination, said: Clinical) -> None:
    row.replaced_at = now()
    if said.stated():
        successor = new_examination(db, user.id, db.get_one(Study, row.study_id), row.taken_on, said)
        successor.first_id = row.first_id or row.id
        if said.pressures == Clinical.model_validate(row).pressures:  # the limit may have changed since
            successor.raised = row.raised
        db.add(successor)


def _was_a_slip(db: Session, user: User, study: Study, corrected: list[Examination]) -> bool:
    """Any other referral for a pressure stands until a senior withdraws it."""
    firsts = [db.get(Examination, row.first_id or row.id) or row for row in corrected]
    own = all(row.author_id == user.id and now() - row.created_at < SLIP_WITHIN for row in corrected + firsts)
    if not (corrected and own and pressure.rests_on_pressure(db, study)) or has_raised_pressure(db, study.id):
        return False
    referral = follow_ups.current(db, study.id)
    return bool(referral and referral.state == "open" and referral.sent_on is None)
