"""Who is due again. A patient's latest visit in their register decides, so no move or merge has to."""

from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from rimscreen.core import zone
from rimscreen.core.lookups import finds
from rimscreen.records import diagnoses, routine
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.routine import RecallNote
from rimscreen.records.tables.studies import Study

Standing = Literal[
    "due",  # on a date, which may be far off
    "being_screened",
    "referred",
    "recalled",  # for new photographs
    "did_not_attend",  # and is not to be invited until a date
    "discharged",  # likewise
    "opted_out",
    "moved_away",
    "under_care",
    "died",
]
KEPT_BY_THE_HOSPITAL = ("glaucoma", "suspect", "ocular_hypertension")

_NOTES = routine.notes_in_force("notes")
_DISCHARGES = routine.notes_in_force("discharges", RecallNote.circumstance == "discharged")


def _is_visit(study: type[Study]) -> sa.ColumnElement[bool]:
    return study.state.in_(["analysing", "ready"]) & (study.purpose == "screening")


def is_latest_visit() -> sa.ColumnElement[bool]:
    later = aliased(Study)
    after = (later.visit_date > Study.visit_date) | (later.id > Study.id)
    theirs = (later.patient_id == Study.patient_id) & (later.visit_date >= Study.visit_date)
    superseded = finds(sa.select(later.id).where(theirs, after, _is_visit(later)).correlate(Study))
    return Study.patient_id.is_not(None) & _is_visit(Study) & ~superseded


def _under_way(*which: sa.ColumnElement[bool], patient_id: int | None = None) -> sa.ColumnElement[bool]:
    """The patient is on a failsafe list of referrals or recalls, from any visit."""
    visit = aliased(Study)
    waiting = sa.select(visit.patient_id).join(FollowUp, FollowUp.study_id == visit.id)
    waiting = waiting.where(FollowUp.state.in_(["open", "booked", "sent"]), visit.patient_id.is_not(None))
    if patient_id:  # or everyone's would be read
        waiting = waiting.where(visit.patient_id == patient_id)
    return Study.patient_id.in_(waiting.where(*which))


def _reasons_not_to_invite() -> sa.Subquery:
    """What people have noted, and the diagnoses for which a hospital goes on seeing a patient."""
    note, found, visit = _NOTES.c, diagnoses.standing().subquery(), aliased(Study)
    open_ended = note.until.is_(None) & note.circumstance.not_in(["did_not_attend", "discharged"])
    noted = sa.select(note.patient_id, note.circumstance, note.day)
    diagnosed = (
        sa.select(visit.patient_id, sa.literal("under_care"), FollowUp.attended_on)
        .join_from(found, visit, visit.id == found.c.study_id)
        .join(FollowUp, (FollowUp.study_id == visit.id) & FollowUp.ended_at.is_(None))
        .where(found.c.condition.in_(KEPT_BY_THE_HOSPITAL))
    )
    reasons = sa.union_all(noted.where(open_ended | (note.until > zone.today())), diagnosed).subquery()
    discharged = sa.exists().where(
        reasons.c.circumstance == "under_care",
        _DISCHARGES.c.patient_id == reasons.c.patient_id,
        _DISCHARGES.c.day >= reasons.c.day,
    )
    return sa.select(reasons).where(~discharged).subquery()


def _left_out() -> sa.Select[*tuple[Any, ...]]:
    """Visits, and why no invitation follows them. Coming to be screened ends any reason but death."""
    reasons, visit = _reasons_not_to_invite(), aliased(Study)
    holds = (reasons.c.circumstance == "died") | (reasons.c.day >= visit.visit_date)
    its_own = (visit.patient_id == reasons.c.patient_id) & holds
    return sa.select(visit.id, reasons.c.circumstance, reasons.c.day).join_from(reasons, visit, its_own)


def is_due() -> sa.ColumnElement[bool]:
    """Whether a study's date is the one on which its patient is to be invited."""
    left_out = sa.select(_left_out().subquery().c.id)
    return Study.due_on.is_not(None) & is_latest_visit() & ~_under_way() & Study.id.not_in(left_out)


def standing(patient_id: int) -> sa.ColumnElement[Standing]:
    """To select with the patient's latest visit."""
    out = _left_out().subquery()
    why = sa.select(out.c.circumstance).where(out.c.id == Study.id).order_by(out.c.day.desc()).limit(1)
    return sa.case(
        (routine.has_died(Study.patient_id), "died"),
        (_under_way(FollowUp.track == "referral", patient_id=patient_id), "referred"),
        (_under_way(patient_id=patient_id), "recalled"),
        (Study.outcome.is_(None), "being_screened"),
        else_=sa.func.coalesce(why.correlate(Study).scalar_subquery(), "due"),
    )
