"""The lists as one user sees them. They show no score and no open round's grade."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, selectinload

from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.audit.tables import EventKind
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.follow_up import dismissals
from rimscreen.follow_up.lists import FOLLOW_UP, LISTS, List, get_list, lists_of
from rimscreen.records.studies import studies_by_id
from rimscreen.records.tables.decisions import Decision, ReferralReason
from rimscreen.records.tables.follow_up import FollowUp, Priority
from rimscreen.records.tables.studies import EYES
from rimscreen.views.failsafe_words import EXCUSES
from rimscreen.views.grading_words import REASONS, REFERRAL_REASONS
from rimscreen.views.shown import note_view, showing

EPOCH, TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class AtSite(BaseModel):
    site: str | None = None


class Window(AtSite):
    after: str | None = Field(None, pattern=r"^\d{1,17}-\d{1,9}$", description="The page before's `next`.")
    limit: int = Field(50, ge=1, le=1000)
    dismissed: bool = Field(False, description="The rows that were taken off the list instead.")


class Tally(BaseModel):
    name: str
    title: str
    count: int
    overdue: int


class Summary(Tally):
    oldest: datetime | None


class RowView(BaseModel):
    id: int
    site: str
    since: datetime
    due_at: datetime
    overdue: bool
    study_id: int | None
    batch_id: int | None
    file: str | None
    patient_id: str | None
    name: str | None = None
    birth_date: date | None = None
    visit_date: date | None = None
    detail: str | None
    # Of a referral or a recall.
    reason: ReferralReason | None = None
    priority: Priority | None = None
    destination: str | None = None
    sent_on: date | None = None
    booked_for: date | None = None


class ListView(Tally):
    rows: list[RowView] = Field(description="The earliest deadline first.")
    next: str | None


def present_summaries(db: Session, user: User, site: str | None) -> list[Summary]:
    summaries = []
    for name, the_list in lists_of(user).items():
        rows = _rows(db, user, name, Window(site=site))
        late = sa.func.count().filter(_is_overdue(the_list, rows))
        count, overdue, oldest = db.execute(sa.select(sa.func.count(), late, sa.func.min(rows.c.since))).one()
        summaries.append(
            Summary(name=name, title=the_list.title, count=count, overdue=overdue, oldest=oldest)
        )
    return summaries


def view_list(
    programme: Programme, user: User, name: str, window: Window, kind: EventKind = "failsafe_listed"
) -> ListView:
    with showing(programme, user) as db:
        view = present_list(db, user, name, window)
        named = LISTS[name].named(view.rows)
        if any(named.values()):
            note_view(db, kind, None, list=name, **named)
        return view


def export_list(programme: Programme, user: User, name: str, site: str | None) -> Iterator[list[RowView]]:
    """All of it, a page at a time."""
    window = Window(site=site, limit=1000)
    while True:
        view = view_list(programme, user, name, window, "failsafe_exported")
        yield view.rows
        if view.next is None:
            return
        window.after = view.next


def present_list(db: Session, user: User, name: str, window: Window) -> ListView:
    the_list, rows = get_list(user, name), _rows(db, user, name, window)
    is_overdue = _is_overdue(the_list, rows)
    counted = sa.select(
        rows,
        is_overdue.label("overdue"),
        sa.func.count().over().label("all_rows"),
        sa.func.count().filter(is_overdue).over().label("all_overdue"),
    ).subquery()
    clock, row_id = counted.c.clock, counted.c.id
    query = sa.select(counted).order_by(clock, row_id).limit(window.limit + 1)
    if window.after:
        ticks, last_id = map(int, window.after.split("-"))
        last = EPOCH + ticks * TICK
        query = query.where((clock > last) | ((clock == last) & (row_id > last_id)))
    found = db.execute(query).all()
    if window.after and not found:  # its rows have been cleared, but the list may have others
        return present_list(db, user, name, Window(site=window.site, dismissed=window.dismissed)).model_copy(
            update={"rows": [], "next": None}
        )
    page = found[: window.limit]
    views = _present_rows(db, user, the_list, page)
    if window.dismissed:
        reasons = dismissals.reasons(db, name, [view.id for view in views])
        for view in (view for view in views if view.id in reasons):
            view.detail = f"Dismissed by {reasons[view.id][1]}: {EXCUSES[reasons[view.id][0]].lower()}."
    elif the_list.group == FOLLOW_UP:
        _add_follow_ups(db, name, views)
    return ListView(
        name=name,
        title=the_list.title,
        count=found[0].all_rows if found else 0,
        overdue=found[0].all_overdue if found else 0,
        rows=views,
        next=f"{(page[-1].clock - EPOCH) // TICK}-{page[-1].id}" if len(found) > len(page) else None,
    )


def _rows(db: Session, user: User, name: str, window: Window) -> sa.Subquery:
    rows = dismissals.rows_of(db, user, name, dismissed=window.dismissed)
    if window.site:
        site_id = db.scalar(sa.select(Site.id).filter_by(name=window.site))
        rows = rows.where(rows.selected_columns.site_id == site_id)
    return rows.subquery()


def _is_overdue(the_list: List, rows: sa.Subquery) -> sa.ColumnElement[bool]:
    return rows.c.clock < now() - the_list.allowance


def _present_rows(
    db: Session, user: User, the_list: List, rows: Sequence[sa.Row[*tuple[Any, ...]]]
) -> list[RowView]:
    sites = {site.id: site.name for site in sites_of(db, user)}
    studies = studies_by_id(db, [row.study_id for row in rows if row.study_id])
    views = []
    for row in rows:
        view = RowView(**row._asdict(), site=sites[row.site_id], due_at=row.clock + the_list.allowance)
        if study := studies.get(row.study_id):
            view.visit_date = study.visit_date
            view.study_id = None if study.state == "empty" else study.id  # which has no page
            if patient := study.patient:
                view.patient_id, view.name = patient.identifier, patient.name
                view.birth_date = patient.birth_date
        views.append(view)
    return views


def _add_follow_ups(db: Session, name: str, views: list[RowView]) -> None:
    """A row of these lists is a study's referral or recall."""
    ids = [view.id for view in views]
    which = FollowUp.state == "to_tell" if name == "withdrawn" else FollowUp.ended_at.is_(None)
    found = db.scalars(sa.select(FollowUp).where(FollowUp.study_id.in_(ids), which).order_by(FollowUp.id))
    follow_ups = {one.study_id: one for one in found}
    latest = sa.select(sa.func.max(Decision.id)).where(Decision.study_id.in_(ids)).group_by(Decision.study_id)
    decided = sa.select(Decision).where(Decision.id.in_(latest)).options(selectinload(Decision.grade))
    decisions = {one.study_id: one for one in db.scalars(decided)} if name in ("recalls", "booked") else {}
    for view in views:
        if follow_up := follow_ups.get(view.id):
            view.reason, view.priority, view.destination = (
                follow_up.reason,
                follow_up.priority,
                follow_up.destination,
            )
            view.sent_on, view.booked_for = follow_up.sent_on, follow_up.booked_for
            view.detail = _why(follow_up, decisions.get(view.id))


def _why(follow_up: FollowUp, decision: Decision | None) -> str | None:
    if follow_up.track == "referral":
        return f"{REFERRAL_REASONS[follow_up.reason]}."
    if decision and decision.outcome == "no_refer":
        return "Graded again since, and passed. Close it if it is no longer needed."
    eyes = decision.grade.eyes if decision and decision.grade else []
    return " ".join(
        f"{EYES[one.eye].capitalize()} eye: {REASONS[one.reason or 'other'].lower()}."
        for one in eyes
        if one.verdict == "ungradable"
    )
