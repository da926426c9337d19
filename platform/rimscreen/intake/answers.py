"""What a site's uploaders have said of their manifests' columns."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Problem
from rimscreen.intake.columns import Meanings, key_of
from rimscreen.records.tables.intake import ColumnAnswer

MOST_RECALLED = 100


def answers_at(db: Session, site_id: int) -> Sequence[Meanings]:
    """The newest first."""
    query = sa.select(ColumnAnswer.columns).filter_by(site_id=site_id).order_by(ColumnAnswer.id.desc())
    return db.scalars(query.limit(MOST_RECALLED)).all()


def remember(db: Session, user: User, site_id: int, answer: Meanings) -> None:
    columns = {key_of(heading): column for heading, column in answer.items() if key_of(heading)}
    held = list(filter(None, columns.values()))
    if not held:
        raise Problem("Say what at least one of the columns holds.")
    if twice := next((column for column in held if held.count(column) > 1), None):
        raise Problem(f"Only one column can be the {twice}.")
    if columns not in answers_at(db, site_id)[:1]:
        db.add(ColumnAnswer(site_id=site_id, author_id=user.id, columns=columns))
        record(db, user, "columns_named", site_id=site_id)
