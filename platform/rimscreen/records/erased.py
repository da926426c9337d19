"""Nothing is written to an erased patient. Every flush of every session passes through here.

An erasure runs alone (see `Database.write`), so any other transaction has locked it out before it reads a
row, and what is checked here holds until that transaction commits.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import Table
from rimscreen.core.problems import Conflict
from rimscreen.records.personal import WIPED

OWNERS = ("patients", "studies", "photographs")

RowKey = tuple[str, int]  # a table's name and a row's id


class Erased(Conflict):
    code = "erased"

    def __init__(self) -> None:
        super().__init__("The patient or the file has been erased, so nothing more can be recorded.")


def allow_erasing(db: Session) -> None:
    """For the transaction that does the erasing."""
    db.info["erasing"] = True


@sa.event.listens_for(Session, "before_flush")
def _check_changes(db: Session, *_: object) -> None:
    """Before they are written, since a change could take the very mark away."""
    owners = [row for row in _ours(db.dirty) if row.__tablename__ in OWNERS]
    _check(db, [(row.__tablename__, row.id) for row in owners if _matters(row)])


@sa.event.listens_for(Session, "after_flush")
def _check_references(db: Session, _: object) -> None:
    """Once they are written, since only then does a new row have the ids of those it refers to."""
    new = _ours(db.new)
    db.info.setdefault("not_erased", set()).update((_table_of(row).name, row.id) for row in new)
    rows = [*new, *filter(_matters, _ours(db.dirty))]
    _check(db, [reference for row in rows for reference in _references(row)])


def _ours(rows: Iterable[object]) -> list[Table]:
    """The embedded broker has sessions too."""
    return [row for row in rows if isinstance(row, Table)]


def _matters(row: Table) -> bool:
    """Housekeeping, such as ending a lease, may go on."""
    name, state = _table_of(row).name, sa.inspect(row)
    changed = {one.key for one in state.mapper.column_attrs if state.attrs[one.key].history.has_changes()}
    return bool(changed) if name in (*OWNERS, "placements") else not changed.isdisjoint(WIPED.get(name, ()))


def _table_of(row: Table) -> sa.Table:
    return Table.metadata.tables[row.__tablename__]


def _references(row: Table) -> Iterator[RowKey]:
    for column, parent in _links(_table_of(row)):
        if row_id := getattr(row, column, None):
            yield parent, row_id


@cache
def _links(table: sa.Table) -> list[tuple[str, str]]:
    """Its columns that lead to a patient, a study or a photograph, or else to a row that is a study's."""
    parents = [(key.parent.name, key.column.table) for key in table.foreign_keys]
    direct = [(column, parent.name) for column, parent in parents if parent.name in OWNERS]
    return direct or [(column, parent.name) for column, parent in parents if "study_id" in parent.c]


def _check(db: Session, references: list[RowKey]) -> None:
    if db.info.get("erasing"):
        return
    known = db.info.setdefault("not_erased", set())
    wanted = defaultdict(list)
    for name, row_id in set(references) - known:
        wanted[name].append(row_id)
    for name, ids in wanted.items():
        for start in range(0, len(ids), 5000):
            if db.connection().scalar(_erased_in(name), {"ids": ids[start : start + 5000]}):
                raise Erased
    known.update(references)


@cache
def _erased_in(name: str) -> sa.Select[int]:
    tables = Table.metadata.tables
    table, patients, studies = tables[name], tables["patients"], tables["studies"]
    query = sa.select(table.c.id).where(table.c.id.in_(sa.bindparam("ids", expanding=True))).limit(1)
    if name == "photographs":
        return query.where(table.c.erased)
    if name == "patients":
        return query.where(patients.c.erased_at.is_not(None))
    if name != "studies":
        query = query.join_from(table, studies, studies.c.id == table.c.study_id)
    query = query.outerjoin_from(studies, patients, patients.c.id == studies.c.patient_id)
    return query.where((studies.c.state == "erased") | patients.c.erased_at.is_not(None))
