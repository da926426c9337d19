from typing import get_args

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.analysis.tables import Analysis
from rimscreen.studies.queries import visible_studies
from rimscreen.studies.tables import Outcome, Photograph, Study


class ProgrammeReport(BaseModel):
    photographs: int
    analyses: int
    studies: int
    outcomes: dict[Outcome, int]


def programme_report(db: Session, user: User) -> ProgrammeReport:
    photographs = sa.select(sa.func.count(Photograph.id)).where(
        at_sites_of(user, Photograph.site_id), Photograph.refusal.is_(None)
    )
    by_outcome = (
        sa.select(Study.outcome, sa.func.count()).where(visible_studies(user)).group_by(Study.outcome)
    )
    studies = dict(db.execute(by_outcome).all())
    return ProgrammeReport(
        photographs=db.scalars(photographs).one(),
        analyses=db.scalars(photographs.join(Analysis)).one(),
        studies=sum(studies.values()),
        outcomes={outcome: studies.get(outcome, 0) for outcome in get_args(Outcome)},
    )
