"""One grader's figures, for them and their seniors. They are worked out as in the graders' report."""

from datetime import datetime, timedelta

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core import zone
from rimscreen.core.programme import Programme
from rimscreen.grading import case_sets, trainees
from rimscreen.records.tables.training import Attempt
from rimscreen.reports.attempt_marks import AttemptMarks, marks_of
from rimscreen.reports.frames import NONE
from rimscreen.reports.graders_report import Pairs
from rimscreen.reports.readings import NO_REFER, REFER, readings_of
from rimscreen.reports.selection import ReportFilters, Selection
from rimscreen.reports.statistics import Estimate
from rimscreen.views.overruled import OverruledPage, present_overruled
from rimscreen.views.shown import showing

PERIOD = timedelta(days=365)


class GraderView(BaseModel, from_attributes=True):
    id: int
    name: str
    full_name: str | None
    trainee: bool
    may_be_trainee: bool
    signed_off_at: datetime | None


class OwnFigures(BaseModel):
    """For the last year's visits. Agreement is with the final outcome, on the eyes that were read twice."""

    grades: int = Field(default=0, description="In rounds that are finished.")
    median_seconds: float | None = None
    referred: Estimate | None = Field(None, description="Their agreement, on the eyes finally referred.")
    passed: Estimate | None = None
    team_referred: Estimate | None = None
    team_passed: Estimate | None = None


class GraderRecord(GraderView):
    figures: OwnFigures
    attempts: list[AttemptMarks]
    overruled: OverruledPage


def view_grader(programme: Programme, user: User, grader_id: int, after: int | None = None) -> GraderRecord:
    with showing(programme, user) as db:
        grader = trainees.get_grader(db, user, grader_id)
        set_ids = [one.id for one in case_sets.sets_for(db, user)]
        taken = sa.select(Attempt).where(Attempt.grader_id == grader.id, Attempt.set_id.in_(set_ids))
        return GraderRecord(
            **dict(GraderView.model_validate(grader)),
            figures=_figures(db, user, grader),
            attempts=[marks_of(db, one) for one in db.scalars(taken.order_by(Attempt.id.desc())).all()],
            overruled=present_overruled(db, user, grader, after),
        )


def _figures(db: Session, user: User, grader: User) -> OwnFigures:
    readings = readings_of(db, Selection.of(db, user, ReportFilters(first_date=zone.today() - PERIOD)))
    # That an open round has a grade is masked from a senior who may yet grade it.
    finished = readings.rounds.among("stage", "closed")[readings.grades["round"]]
    own = finished & (readings.grades["grader"] == grader.id)
    if not own.any():
        return OwnFigures()
    pairs, seconds = Pairs.of(readings), readings.grades["seconds"]
    timed = seconds[own & (seconds != NONE)]
    return OwnFigures(
        grades=int(own.sum()),
        median_seconds=float(np.median(timed)) if len(timed) else None,
        referred=pairs.agreement(pairs.graders == grader.id, REFER),
        passed=pairs.agreement(pairs.graders == grader.id, NO_REFER),
        team_referred=pairs.agreement(pairs.graders != NONE, REFER),
        team_passed=pairs.agreement(pairs.graders != NONE, NO_REFER),
    )
