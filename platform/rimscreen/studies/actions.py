"""Whatever changes a study's photographs calls `place` or `remove`, and then `refresh`."""

from collections import defaultdict

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.analysis.tables import Analysis, Job
from rimscreen.audit.actions import Actor
from rimscreen.database import lock, now
from rimscreen.intake.tables import Batch
from rimscreen.review.rounds import start_round
from rimscreen.studies.tables import EyeSource, Photograph, Placement, Round, Study
from rimscreen_models.results import Eye


def place(
    db: Session, actor: Actor, photograph_id: int, study_id: int, eye: Eye | None, source: EyeSource | None
) -> None:
    remove(db, photograph_id)
    author_id = actor.id if isinstance(actor, User) else None
    db.add(
        Placement(
            photograph_id=photograph_id, study_id=study_id, eye=eye, eye_source=source, author_id=author_id
        )
    )


def remove(db: Session, photograph_id: int) -> None:
    current = (Placement.photograph_id == photograph_id) & Placement.replaced_at.is_(None)
    db.execute(sa.update(Placement).where(current).values(replaced_at=now()))


def refresh(db: Session, actor: Actor, which: sa.ColumnElement[bool]) -> None:
    """Sets the state of the chosen studies, and starts a round wherever the photographs are new."""
    studies = lock(db, Study, which)

    # A rescore holds nothing up, since its photograph already has an analysis.
    awaits_analysis = sa.exists().where(
        Job.photograph_id == Photograph.id, Job.state.in_(["waiting", "running"])
    ) & ~sa.exists().where(Analysis.photograph_id == Photograph.id)
    placements: dict[int, list[int]] = defaultdict(list)
    unfinished = set()
    for study_id, placement_id, waits in db.execute(
        sa.select(Study.id, Placement.id, awaits_analysis | Batch.closed_at.is_(None))
        .join(Study.placements)
        .join(Placement.photograph)
        .join(Batch, Batch.id == Photograph.batch_id)
        .where(which)
        .order_by(Placement.id)
    ):
        placements[study_id].append(placement_id)
        if waits:
            unfinished.add(study_id)
    latest_rounds = sa.select(Study.id, Round.placement_ids).join(
        Round, (Round.study_id == Study.id) & (Round.number == Study.round_number)
    )
    pinned = dict(db.execute(latest_rounds.where(which)).all())

    for study in studies:
        if study.id not in placements:
            study.state = "empty"
        elif study.id in unfinished:
            study.state = "analysing"
        else:
            study.state = "ready"
            if placements[study.id] != pinned.get(study.id):
                start_round(db, actor, study, placements[study.id])
