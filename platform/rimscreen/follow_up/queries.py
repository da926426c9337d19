"""What is on each list. Every query gives the columns of `_rows`, at the user's sites."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.permissions import at_sites_of, may_grade
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.lookups import finds
from rimscreen.grading import queries as grading
from rimscreen.grading.eligibility import waiting
from rimscreen.records import comparisons, letters
from rimscreen.records.examinations import is_raised
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.changes import Mistake
from rimscreen.records.tables.comparisons import Mismatch
from rimscreen.records.tables.deliveries import DeliveryJob, ResultDestination, is_outstanding
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.intake import NOT_SCREENING, Batch, Line, ManifestRow
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient, Twins
from rimscreen.records.tables.sources import Source
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.records.twins import One, Other, undecided
from rimscreen.settling import queries as settling

Rows = sa.Select[*tuple[Any, ...]]
ListColumn = sa.SQLColumnExpression[Any]

OPTIONAL = {
    "study_id": sa.Integer,
    "batch_id": sa.Integer,
    "file": sa.Text,
    "patient_id": sa.Text,  # as a file or a manifest stated it
    "detail": sa.Text,
}

_shown = Study.state.in_(["analysing", "ready"]) & (Study.purpose == "screening")


def _rows(
    query: Rows,
    row_id: ListColumn,
    site_id: ListColumn,
    since: ListColumn,
    clock: ListColumn | None = None,
    **more: ListColumn,
) -> Rows:
    """A row's deadline is its list's allowance after `clock`, which is `since` unless it is given."""
    columns = {"id": row_id, "site_id": site_id, "since": since, "clock": since if clock is None else clock}
    columns |= {name: more.get(name, sa.cast(sa.null(), kind)) for name, kind in OPTIONAL.items()}
    labelled: list[ListColumn] = [column.label(name) for name, column in columns.items()]
    return query.with_only_columns(*labelled, maintain_column_froms=True).order_by(None)


def _studies(user: User, which: sa.ColumnElement[bool], since: ListColumn, **more: ListColumn) -> Rows:
    query = sa.select(Study).where(at_sites_of(user, Study.site_id), Study.purpose == "screening", which)
    return _rows(query, Study.id, Study.site_id, since, study_id=Study.id, **more)


def _lines(query: sa.Select[Line]) -> Rows:
    said = {"file": Line.file, "patient_id": Line.patient_identifier, "detail": Line.reason}
    return _rows(query, Line.id, Line.site_id, Line.created_at, batch_id=Line.batch_id, **said)


def _merged_twice() -> sa.CTE:
    """Each record that leads to its patient through more than one merge, with those further along."""
    record, kept = aliased(Patient), aliased(Patient)
    further = kept.merged_into_id.is_not(None)
    first = sa.select(record.id, kept.merged_into_id.label("kept_id")).where(further)
    chains = first.join_from(record, kept, kept.id == record.merged_into_id).cte("chains", recursive=True)
    onward = sa.select(chains.c.id, kept.merged_into_id).join(kept, kept.id == chains.c.kept_id)
    return chains.union_all(onward.where(further))


_CHAINS, _Last = _merged_twice(), aliased(Patient)
_KEPT_ID = sa.func.coalesce(
    sa.select(_Last.id)
    .join(_CHAINS, _CHAINS.c.kept_id == _Last.id)
    .where(_CHAINS.c.id == Patient.id, _Last.merged_into_id.is_(None))
    .correlate(Patient)
    .scalar_subquery(),
    Patient.merged_into_id,
    Patient.id,
)


def _photographed_elsewhere(
    said: type[Line | ManifestRow], *conditions: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """Another batch brought a photograph of the patient whom a line or a row names."""
    return finds(
        sa.select(Patient.id)
        .join(Study, Study.patient_id == _KEPT_ID)
        .join(Study.placements)
        .join(Placement.photograph)
        .where(Patient.key == said.patient_key, Patient.site_id.in_(sites_sharing(said.site_id)))
        .where(Photograph.batch_id != said.batch_id, Study.purpose == "screening", *conditions)
        .correlate(said)
    )


def held(db: Session, user: User) -> Rows:
    return _lines(settling.held_lines(user))


def without_file(db: Session, user: User) -> Rows:
    row = ManifestRow
    unusable = sa.select(Line.id).where(Line.status.in_(["refused", "skipped"]))
    ids = sa.union_all(
        sa.select(row.id).where(row.line_id.is_(None)), sa.select(row.id).where(row.line_id.in_(unusable))
    )
    made_good = _photographed_elsewhere(
        row,
        row.eye.is_(None) | (Placement.eye == row.eye),
        sa.func.coalesce(Study.visit_date >= row.visit_date, Photograph.created_at > row.created_at),
    )
    query = (
        sa.select(row)
        .join(Batch, Batch.id == row.batch_id)
        .outerjoin(Line, Line.id == row.line_id)
        .where(row.id.in_(sa.select(ids.subquery())), at_sites_of(user, row.site_id))
        .where(Batch.closed_at.is_not(None), Batch.purpose == "screening", ~row.erased, ~made_good)
    )
    why = sa.func.coalesce(Line.reason, "No file came for it.") + sa.func.coalesce(" " + row.fault, "")
    said = {"file": row.file, "patient_id": row.patient_identifier, "detail": why}
    return _rows(query, row.id, row.site_id, row.created_at, batch_id=row.batch_id, **said)


def refused(db: Session, user: User) -> Rows:
    """But for those that a manager discarded, and those that a manifest's row stands for."""
    return _lines(
        sa.select(Line)
        .where(
            Line.status == "refused", Line.held.is_(None), ~Line.erased, Line.batch_id.not_in(NOT_SCREENING)
        )
        .where(at_sites_of(user, Line.site_id), ~sa.exists().where(ManifestRow.line_id == Line.id))
        .where(~_photographed_elsewhere(Line, Photograph.created_at > Line.created_at))
    )


def failed(db: Session, user: User) -> Rows:
    query = (
        sa.select(AnalysisJob)
        .join(Photograph, Photograph.id == AnalysisJob.photograph_id)
        .join(Photograph.placement)
        .join(Study, Study.id == Placement.study_id)
        .where(
            AnalysisJob.state == "failed",
            AnalysisJob.rescore_id.is_(None),
            at_sites_of(user, Study.site_id),
            _shown,
        )
        .where(~sa.exists().where(Analysis.photograph_id == AnalysisJob.photograph_id))
    )
    where = {"study_id": Study.id, "batch_id": Photograph.batch_id}
    return _rows(
        query, Photograph.id, Study.site_id, AnalysisJob.created_at, detail=AnalysisJob.reason, **where
    )


def quiet_sources(db: Session, user: User) -> Rows:
    query = sa.select(Source).where(Source.quiet_at < now(), at_sites_of(user, Source.site_id))
    since = sa.func.coalesce(Source.received_at, Source.created_at)
    return _rows(query, Source.id, Source.site_id, since, Source.quiet_at, detail=Source.name)


def undelivered(db: Session, user: User) -> Rows:
    job, to = DeliveryJob, ResultDestination
    query = sa.select(job).join(to, to.id == job.destination_id).join(Study, Study.id == job.study_id)
    query = query.where(is_outstanding(), at_sites_of(user, Study.site_id))
    other = aliased(job)
    alike = other.study_id == job.study_id, other.destination_id == job.destination_id
    since = sa.select(sa.func.min(other.created_at)).where(*alike, other.state != "done").scalar_subquery()
    why = sa.case((to.paused, "It is paused."), else_=sa.func.coalesce(to.fault, job.reason, "On its way."))
    detail = sa.literal("To ").concat(to.name).concat(". ").concat(why)
    return _rows(query, job.id, Study.site_id, since, study_id=Study.id, detail=detail)


def mistakes(db: Session, user: User) -> Rows:
    query = settling.open_mistakes(user).outerjoin(Photograph.placement)
    return _rows(query, Mistake.id, Photograph.site_id, Mistake.created_at, study_id=Placement.study_id)


def mismatches(db: Session, user: User) -> Rows:
    query = comparisons.mismatches().where(at_sites_of(user, Study.site_id))
    return _rows(query, Mismatch.id, Study.site_id, Mismatch.created_at, study_id=Study.id)


def twins(db: Session, user: User) -> Rows:
    site_id = sa.case((at_sites_of(user, One.site_id), One.site_id), else_=Other.site_id)
    return _rows(undecided(user), Twins.id, site_id, Twins.created_at, patient_id=One.identifier)


def unidentified(db: Session, user: User) -> Rows:
    query = settling.unidentified(user).where(Study.purpose == "screening")
    return _rows(query, Photograph.id, Study.site_id, Photograph.created_at, study_id=Study.id)


def analysing(db: Session, user: User) -> Rows:
    latest = sa.select(sa.func.max(Placement.created_at)).filter_by(study_id=Study.id).scalar_subquery()
    since = sa.case((Study.round_number == 0, Study.created_at), else_=latest)
    return _studies(user, Study.state == "analysing", since)


def one_eye(db: Session, user: User) -> Rows:
    """Once graded, it is on the list of recalls or of referrals."""
    side = sa.func.coalesce(Placement.eye, sa.cast(Placement.id, sa.Text))  # an unknown one may be either
    sides = sa.select(sa.func.min(side) == sa.func.max(side)).filter_by(study_id=Study.id, replaced_at=None)
    which = Study.outcome.is_(None) & (Study.state == "ready") & Study.patient_id.is_not(None)
    return _studies(user, which & Study.absent_eye.is_(None) & sides.scalar_subquery(), Study.created_at)


def unphotographed(db: Session, user: User) -> Rows:
    """Until the patient is photographed for screening, on that day or a later one."""
    examined = Study.id.in_(sa.select(Examination.study_id).filter_by(replaced_at=None))
    later = aliased(Study)
    came_back = (
        sa.exists()
        .where(
            later.patient_id == Study.patient_id, later.visit_date >= Study.visit_date, later.state != "empty"
        )
        .where(later.purpose == "screening")
    )
    which = (Study.state == "empty") & Study.patient_id.is_not(None) & (Study.purpose == "screening")
    return _studies(user, which & examined & ~came_back, Study.created_at)


def _flags(user: User, urgent: bool) -> Rows:
    """To someone who grades, a flag names no study until they open it."""
    query = grading.open_flags(user).where(Flag.urgent == urgent)
    named = {} if may_grade(user) else {"study_id": Study.id}
    return _rows(query, Flag.id, Study.site_id, Flag.created_at, **named)


def urgent_flags(db: Session, user: User) -> Rows:
    return _flags(user, urgent=True)


def other_flags(db: Session, user: User) -> Rows:
    return _flags(user, urgent=False)


def _gradings(user: User, query: sa.Select[Grading]) -> Rows:
    """Someone who grades is not told of a second reading, which hints at the first, nor of urgency."""
    needs = {"arbitration": "Needs a senior."} | ({} if may_grade(user) else {"secondary": "Has one grade."})
    detail: ListColumn = sa.case(needs, value=Grading.stage)
    if not may_grade(user):
        detail = sa.case((Grading.urgent, "First in the queue."), else_=detail)
    query = query.where(at_sites_of(user, Study.site_id))
    more = {"study_id": Study.id, "detail": detail}
    return _rows(query, Study.id, Study.site_id, Grading.created_at, Grading.due_at, **more)


def to_grade(db: Session, user: User) -> Rows:
    return _gradings(user, waiting().where(Grading.stage != "arbitration"))


def to_arbitrate(db: Session, user: User) -> Rows:
    return _gradings(user, waiting().where(Grading.stage == "arbitration"))


def stranded(db: Session, user: User) -> Rows:
    return _gradings(user, grading.stranded(db, user))


def _follow_ups(user: User, *which: sa.ColumnElement[bool], clock: ListColumn | None = None) -> Rows:
    """Whatever has become of their studies: only a change to the record takes one off its list."""
    query = sa.select(FollowUp).join(Study).where(at_sites_of(user, Study.site_id), *which)
    return _rows(query, Study.id, Study.site_id, FollowUp.since, clock, study_id=Study.id)


_to_send = (FollowUp.state == "open") & (FollowUp.track == "referral")


def urgent_referrals(db: Session, user: User) -> Rows:
    return _follow_ups(user, _to_send, FollowUp.priority == "urgent")


def referrals(db: Session, user: User) -> Rows:
    return _follow_ups(user, _to_send, FollowUp.priority == "routine")


def corrected_pressures(db: Session, user: User) -> Rows:
    return _follow_ups(
        user, FollowUp.state.in_(["open", "sent"]), FollowUp.reason == "pressure", ~is_raised()
    )


def sent(db: Session, user: User) -> Rows:
    return _follow_ups(user, FollowUp.state == "sent", clock=FollowUp.due_at)


def withdrawn(db: Session, user: User) -> Rows:
    return _follow_ups(user, FollowUp.state == "to_tell")


def recalls(db: Session, user: User) -> Rows:
    return _follow_ups(user, FollowUp.state == "open", FollowUp.track == "recall")


def booked(db: Session, user: User) -> Rows:
    return _follow_ups(user, FollowUp.state == "booked", clock=FollowUp.due_at)


def unsent_letters(db: Session, user: User) -> Rows:
    printed = "Printed in mailing " + sa.cast(Letter.mailing_id, sa.Text) + ", but not yet marked as sent."
    detail = sa.case(
        (Letter.state == "printed", printed),
        else_=sa.func.coalesce(
            sa.case(letters.HOLDS, value=letters.hold_on(Letter.kind)),
            sa.case((Letter.kind == "withdrawn", "A correction: the result that they had is withdrawn.")),
        ),
    )
    query = sa.select(Letter).join(Letter.study).where(letters.is_awaited(), at_sites_of(user, Study.site_id))
    return _rows(query, Letter.id, Study.site_id, Letter.created_at, study_id=Study.id, detail=detail)
