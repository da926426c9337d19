"""Analysing photographs again with another model version. It adds analyses, and changes nothing else."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.tables import User
from rimscreen.core import jobs
from rimscreen.core.database import MAX_ID
from rimscreen.core.days import check_order
from rimscreen.core.entry import Entry
from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.intake.queries import get_batch, photographs_of
from rimscreen.pathway import analysis_jobs
from rimscreen.records.models import choices
from rimscreen.records.studies import shown_studies
from rimscreen.records.tables.analyses import Analysis, AnalysisJob, Rescore
from rimscreen.records.tables.studies import Placement, Study


class RescoreView(BaseModel, from_attributes=True):
    id: int
    created_at: datetime
    model: str
    batch_id: int | None
    first_date: date | None
    last_date: date | None
    photographs: int = 0
    done: int = 0
    pending: int = 0
    failed: int = 0
    cancelled: int = 0
    reason: str | None = None  # of a failure
    seconds_left: int | None = None


class NewRescore(Entry):
    batch_id: int | None = Field(None, ge=1, le=MAX_ID)
    first_date: date | None = Field(None, description="Of the visits.")
    last_date: date | None = None


class RescoreList(BaseModel):
    rescores: list[RescoreView]
    next: int | None


def start(db: Session, user: User, installed: str, new: NewRescore) -> RescoreView:
    """Each photograph gets the version that is in force for its camera."""
    in_force = choices(db)
    model = in_force.programme or installed
    batch_id, first_date, last_date = new.batch_id, new.first_date, new.last_date
    if not (batch_id or (first_date and last_date)):
        raise Problem("Give a batch, or the first and last visit dates.")
    check_order(first_date, last_date)
    its_analyses = sa.exists().where(Analysis.photograph_id == Placement.photograph_id)
    chosen = [shown_studies(user), Placement.replaced_at.is_(None), its_analyses]
    chosen.append(~its_analyses.where(Analysis.model == in_force.of_photograph(installed)))
    chosen.append(
        ~sa.exists().where(
            AnalysisJob.photograph_id == Placement.photograph_id, AnalysisJob.state.in_(UNFINISHED)
        )
    )
    if batch_id:
        chosen.append(Placement.photograph_id.in_(photographs_of(user, get_batch(db, user, batch_id))))
    if first_date:
        chosen.append(Study.visit_date >= first_date)
    if last_date:
        chosen.append(Study.visit_date <= last_date)

    rescore = Rescore(
        author_id=user.id, model=model, batch_id=batch_id, first_date=first_date, last_date=last_date
    )
    db.add(rescore)
    db.flush()
    rows = sa.select(
        Placement.photograph_id,
        sa.literal(rescore.id).label("rescore_id"),
        sa.true().label("bulk"),
        sa.false().label("holds_study"),
    )
    jobs.add_many(db, AnalysisJob, rows.join(Study).join(Placement.photograph).where(*chosen))
    count = db.scalars(sa.select(sa.func.count()).where(AnalysisJob.rescore_id == rescore.id)).one()
    if not count:
        raise Conflict(
            f"No photograph there awaits the model {model}. Put another in force on the Models page."
        )
    record(db, user, "rescore_started", rescore_id=rescore.id, model=model, photographs=count)
    return _present(db, [rescore])[0]


def cancel(db: Session, user: User, rescore_id: int) -> None:
    if count := analysis_jobs.cancel(db, AnalysisJob.rescore_id == get_rescore(db, user, rescore_id).id):
        record(db, user, "batch_cancelled", rescore_id=rescore_id, jobs=count)


def retry(db: Session, user: User, rescore_id: int) -> None:
    its_own = AnalysisJob.rescore_id == get_rescore(db, user, rescore_id).id
    analysis_jobs.retry(db, user, its_own, rescore_id=rescore_id)


def rescores_of(user: User) -> sa.Select[Rescore]:
    return sa.select(Rescore).where(sa.true() if may_administer(user) else Rescore.author_id == user.id)


def get_rescore(db: Session, user: User, rescore_id: int) -> Rescore:
    rescore = db.scalar(rescores_of(user).where(Rescore.id == rescore_id))
    if rescore is None:
        raise NotFound("There is no such rescore.")
    return rescore


def view_rescores(db: Session, user: User, paging: Paging) -> RescoreList:
    page = page_of(db, rescores_of(user), paging, newest_first=True)
    return RescoreList(rescores=_present(db, page.rows), next=page.next)


def view_rescore(db: Session, user: User, rescore_id: int) -> RescoreView:
    return _present(db, [get_rescore(db, user, rescore_id)])[0]


def _present(db: Session, rescores: Sequence[Rescore]) -> list[RescoreView]:
    counts: dict[int | None, Counter[str]] = defaultdict(Counter)
    reasons = {}
    alike = AnalysisJob.rescore_id, AnalysisJob.state, AnalysisJob.cancelled, AnalysisJob.reason
    for rescore_id, state, cancelled, reason, count in db.execute(
        sa.select(*alike, sa.func.count())
        .where(AnalysisJob.rescore_id.in_([rescore.id for rescore in rescores]))
        .group_by(*alike)
    ):
        group = "pending" if state in UNFINISHED else "cancelled" if cancelled else state
        counts[rescore_id].update({group: count, "photographs": count})
        if group == "failed":
            reasons[rescore_id] = reason
    views = [RescoreView.model_validate(one).model_copy(update=counts[one.id]) for one in rescores]
    for view in views:
        view.reason = reasons.get(view.id)
        view.seconds_left = (
            analysis_jobs.seconds_left(db, AnalysisJob.rescore_id == view.id) if view.pending else None
        )
    return views
