"""The earlier names of what is now in `analysis_jobs`, for the callers that have yet to move."""

from sqlalchemy.orm import Session

from rimscreen.core.jobs import any_due
from rimscreen.pathway.analysis_jobs import cancel, release_overdue, revive
from rimscreen.pathway.analysis_jobs import resume as retry
from rimscreen.pathway.analysis_jobs import sweep as free_expired
from rimscreen.records.tables.analyses import AnalysisJob

__all__ = ["cancel", "free_expired", "release_overdue", "retry", "revive"]


def any_waiting(db: Session) -> bool:
    return any_due(db, AnalysisJob)
