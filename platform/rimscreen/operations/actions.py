import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.operations.queries import FAILED
from rimscreen.pathway import jobs
from rimscreen.records.tables.analyses import Job


def retry_failed(db: Session, user: User, job_id: int | None) -> int:
    """One job, or all of them."""
    count = jobs.retry(db, FAILED & (sa.true() if job_id is None else Job.id == job_id))
    if count:
        record(db, user, "jobs_retried", job_id=job_id, jobs=count)
    elif job_id is not None:
        raise Conflict(f"Job {job_id} is not among the failed jobs.")
    return count
