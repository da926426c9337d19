from datetime import datetime

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_administer
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging
from rimscreen.operations import actions, queries
from rimscreen.operations.queries import FailedJob, QueueView, WorkerView
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.operations.probe_pages import findings

blueprint = APIBlueprint("workers_api", __name__, tag="Workers")


class Status(BaseModel):
    workers: list[WorkerView]
    queue: QueueView
    faults: dict[str, str | None] = Field(description="For each part, why it cannot be used.")
    model: str = Field(description="The web process's. Workers should have the same.")
    last_analysis_at: datetime | None
    last_backup_at: datetime | None


class FailedJobs(BaseModel):
    jobs: list[FailedJob]
    next: int | None


class Retry(Entry):
    job_id: int | None = Field(None, ge=1, le=MAX_ID, description="Without it, every failed job.")


class Retried(BaseModel):
    jobs: int


def view_status() -> Status:
    db = current.reader()
    return Status(
        workers=queries.workers(db),
        queue=queries.queue(db),
        faults=findings().faults,
        model=current.programme().bundle.version,
        last_analysis_at=queries.last_analysis_at(db),
        last_backup_at=queries.last_backup_at(db),
    )


def view_failed(paging: Paging) -> FailedJobs:
    jobs, after = queries.failed_jobs(current.reader(), paging)
    return FailedJobs(jobs=jobs, next=after)


def retry(which: Retry) -> Retried:
    with current.transaction() as db:
        count = actions.retry_failed(db, current.user(), which.job_id)
    return Retried(jobs=count)


@blueprint.get("/workers")
@blueprint.output(Status)
@requires(may_administer)
def get_status() -> Status:
    """Get the workers, the queue and the state of each service."""
    return view_status()


@blueprint.get("/jobs/failed")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(FailedJobs)
@requires(may_administer)
def list_failed(paging: Paging) -> FailedJobs:
    """List the jobs that failed, newest first, with their reasons."""
    return view_failed(paging)


@blueprint.post("/jobs/retry")
@blueprint.input(Retry, arg_name="which")
@blueprint.output(Retried)
@requires(may_administer)
def retry_jobs(which: Retry) -> Retried:
    """Queue a failed job again, or all of them."""
    return retry(which)
