"""What a manager can do for a row that is stuck."""

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.pathway import analysis_jobs
from rimscreen.records.studies import get_photograph


def retry_analysis(db: Session, user: User, photograph_id: int) -> None:
    photograph = get_photograph(db, user, photograph_id)
    if not analysis_jobs.retry(db, user, analysis_jobs.first_of(photograph.id), photograph_id=photograph.id):
        raise Conflict("The photograph has no failed analysis.")
