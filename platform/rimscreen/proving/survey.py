"""The round of all cameras that keeps clearances and shadow analyses up to date."""

from collections.abc import Callable
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.queries import lock_settings
from rimscreen.core.database import Database, now
from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.programme import Programme
from rimscreen.grading.protocols import rules_in_force
from rimscreen.proving import shadows, triage
from rimscreen.records.cameras import CAMERA, cameras
from rimscreen.records.models import choices, keep_version
from rimscreen.records.tables.follow_up import Diagnosis
from rimscreen.records.tables.grading import Protocol
from rimscreen.records.tables.intake import NOT_SCREENING, Batch
from rimscreen.records.tables.models import ModelVersion, SurveyJob, ValidationCase
from rimscreen.records.tables.studies import Photograph

EVERY = timedelta(minutes=10)
IN_USE_FOR = timedelta(days=30)  # after which an admin is no longer told that a camera lacks clearance


def ask(db: Session) -> None:
    db.execute(sa.delete(SurveyJob).where(SurveyJob.state.not_in(UNFINISHED)))
    if not db.scalar(sa.select(SurveyJob.id).where(SurveyJob.state == "waiting").limit(1)):
        db.add(SurveyJob())


def sweep(database: Database) -> None:
    with database.read() as db:
        if not _is_due(db):
            return
    with database.write() as db:
        ask(db)


def _is_due(db: Session) -> bool:
    needs = (
        sa.select(ValidationCase.id),
        sa.select(Diagnosis.id),
        sa.select(ModelVersion.id).filter_by(in_shadow=True),
    )
    if rules_in_force(db).name != "triage" and not db.scalar(
        sa.select(sa.or_(*(one.exists() for one in needs)))
    ):
        return False
    last = db.scalar(sa.select(SurveyJob).order_by(SurveyJob.id.desc()).limit(1))
    if last is None or last.state in UNFINISHED:
        return last is None
    new_rules = sa.exists().where(Protocol.created_at > last.created_at)
    new_set = sa.exists().where(Batch.closed_at > last.created_at, Batch.purpose == "validation")
    return abs(now() - last.created_at) > EVERY or bool(db.scalar(sa.select(new_rules | new_set)))


def take(programme: Programme) -> Callable[[Session], None]:
    """Does the slow reading, and returns what is to be committed."""
    keep_version(programme)
    installed, clearances = programme.bundle.version, []
    with programme.database.read() as db:
        rules, chosen = rules_in_force(db), choices(db)
        screened = Photograph.batch_id.not_in(NOT_SCREENING)
        lately = sa.select(CAMERA).where(Photograph.created_at > now() - IN_USE_FOR, screened)
        if rules.name == "triage":
            in_use = set(db.scalars(lately.distinct()))
            judged = (
                triage.judge(db, one, chosen.of(one) or installed, rules.triage_risk) for one in cameras(db)
            )
            clearances = [one for one in judged if one.cleared or one.camera in in_use]

    def commit(db: Session) -> None:
        lock_settings(db)
        triage.replace_clearances(db, clearances)
        shadows.queue_missing(db, installed)

    return commit
