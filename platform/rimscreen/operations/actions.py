import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.analysis import jobs
from rimscreen.analysis.tables import Job
from rimscreen.audit.actions import record
from rimscreen.operations.queries import FAILED
from rimscreen.problems import Conflict


def retry_failed(db: Session, user: User, job_id: int | None) -> int:
    """One job, or all of them."""
    count = jobs.retry(db, FAILED & (sa.true() if job_id is None else Job.id == job_id))
    if count:
        record(db, user, "jobs_retried", job_id=job_id, jobs=count)
    elif job_id is not None:
        raise Conflict(f"Job {job_id} is not among the failed jobs.")
    return count
