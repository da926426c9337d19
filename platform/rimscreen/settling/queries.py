from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.problems import NotFound
from rimscreen.records.register import seen_by
from rimscreen.records.tables.changes import Change, Mistake
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study

Owned = TypeVar("Owned", Patient, Line, Change)


def get(db: Session, user: User, table: type[Owned], row_id: int) -> Owned:
    theirs = seen_by(user) if table is Patient else at_sites_of(user, table.site_id)
    row = db.scalar(sa.select(table).where(table.id == row_id, theirs))
    if row is None or (isinstance(row, Patient) and row.erased_at):
        raise NotFound(f"There is no such {table.__name__.lower()}.")
    return row


def get_mistake(db: Session, user: User, mistake_id: int) -> Mistake:
    mistake = db.scalar(open_mistakes(user).where(Mistake.id == mistake_id))
    if mistake is None:
        raise NotFound("There is no such report, or it has been settled.")
    return mistake


def held_lines(user: User) -> sa.Select[Line]:
    return sa.select(Line).where(Line.status == "held", at_sites_of(user, Line.site_id))


def open_mistakes(user: User) -> sa.Select[Mistake]:
    return (
        sa.select(Mistake)
        .join(Mistake.photograph)
        .where(Mistake.settled_at.is_(None), at_sites_of(user, Photograph.site_id))
        .options(joinedload(Mistake.reporter))
    )


def unidentified(user: User) -> sa.Select[Photograph]:
    return (
        sa.select(Photograph)
        .join(Photograph.placement)
        .join(Study, Study.id == Placement.study_id)
        .where(Study.patient_id.is_(None), at_sites_of(user, Study.site_id))
    )


def changes_of(user: User) -> sa.Select[Change]:
    return sa.select(Change).where(at_sites_of(user, Change.site_id)).options(joinedload(Change.author))
