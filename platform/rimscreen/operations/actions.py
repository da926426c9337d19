import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict
from rimscreen.operations.queries import FAILED
from rimscreen.pathway import analysis_jobs
from rimscreen.records.tables.analyses import AnalysisJob


class Retry(Entry):
    job_id: int | None = Field(None, ge=1, le=MAX_ID, description="Without it, every failed job.")


def retry_failed(db: Session, user: User, job_id: int | None) -> int:
    """One job, or all of them."""
    which = FAILED & (sa.true() if job_id is None else AnalysisJob.id == job_id)
    count = analysis_jobs.retry(db, user, which, job_id=job_id)
    if not count and job_id is not None:
        raise Conflict(f"Job {job_id} is not among the failed jobs.")
    return count
