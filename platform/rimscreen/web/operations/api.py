from apiflask import APIBlueprint
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_administer
from rimscreen.core.paging import Paging
from rimscreen.operations import actions, queries
from rimscreen.operations.actions import Retry
from rimscreen.operations.queries import FailedJobs, Status
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("workers_api", __name__, tag="Workers")


class Retried(BaseModel):
    jobs: int


@blueprint.get("/workers")
@blueprint.output(Status)
@requires(may_administer)
def get_status() -> Status:
    """Get the workers, the queue and the state of each service."""
    return queries.status(current.reader(), current.findings(), current.programme().bundle.version)


@blueprint.get("/jobs/failed")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(FailedJobs)
@requires(may_administer)
def list_failed(paging: Paging) -> FailedJobs:
    """List the jobs that failed, newest first, with their reasons."""
    return queries.failed_jobs(current.reader(), paging)


@blueprint.post("/jobs/retry")
@blueprint.input(Retry, arg_name="which")
@blueprint.output(Retried)
@requires(may_administer)
def retry_jobs(which: Retry) -> Retried:
    """Queue a failed job again, or all of them."""
    with current.transaction() as db:
        return Retried(jobs=actions.retry_failed(db, current.user(), which.job_id))
