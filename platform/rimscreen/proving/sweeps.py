from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.core.programme import Programme
from rimscreen.proving import adapting, survey, versions
from rimscreen.records.tables.models import AdaptationJob, CheckJob, ShadowJob, SurveyJob


def sweep(programme: Programme) -> None:
    survey.sweep(programme.database)
    for kind in (CheckJob, AdaptationJob, SurveyJob, ShadowJob):
        jobs.sweep(programme.database, kind, set_aside)


def set_aside(db: Session, job: jobs.Job) -> None:
    """Tells whoever waits for a job that has crashed too often."""
    if isinstance(job, CheckJob):
        versions.finish_check(db, job.version_id, job.reason)
    elif isinstance(job, AdaptationJob):
        adapting.fail(db, job.adaptation_id, job.reason)
