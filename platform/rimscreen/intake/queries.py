from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.analysis.tables import Job
from rimscreen.intake.tables import Batch, Line
from rimscreen.problems import NotFound
from rimscreen.studies.queries import WITH_RESULT


def batches_of(user: User) -> sa.Select[Batch]:
    query = sa.select(Batch).where(at_sites_of(user, Batch.site_id))
    return query.options(joinedload(Batch.site), joinedload(Batch.uploader))


def get_batch(db: Session, user: User, batch_id: int) -> Batch:
    batch = db.scalar(batches_of(user).where(Batch.id == batch_id))
    if batch is None:
        raise NotFound("There is no such batch.")
    return batch


def has_batches(db: Session, user: User) -> bool:
    return db.scalar(batches_of(user).limit(1)) is not None


def lines_of(batch: Batch) -> sa.Select[Line]:
    query = sa.select(Line).where(Line.batch_id == batch.id)
    return query.options(joinedload(Line.photograph).options(*WITH_RESULT))


def count_lines(db: Session, batches: Sequence[Batch]) -> dict[int, Counter[str]]:
    """For each batch, its lines by status, and as `pending`, those that await an analysis."""
    unfinished = sa.exists().where(
        Job.photograph_id == Line.photograph_id, Job.state.in_(["waiting", "running"])
    )
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for batch_id, status, lines, pending in db.execute(
        sa.select(Line.batch_id, Line.status, sa.func.count(), sa.func.count().filter(unfinished))
        .where(Line.batch_id.in_([batch.id for batch in batches]))
        .group_by(Line.batch_id, Line.status)
    ):
        counts[batch_id].update({status: lines, "received": lines, "pending": pending})
    return counts
