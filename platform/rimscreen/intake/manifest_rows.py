"""A batch's manifest rows, and which file each one means."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.queries import site_called
from rimscreen.accounts.tables import Site, User
from rimscreen.core.problems import Conflict
from rimscreen.intake.manifests import Manifest, ParsedRow
from rimscreen.intake.names import is_archive, parts_of
from rimscreen.pathway.mistakes import add_mistake
from rimscreen.records.tables.intake import Batch, Line, ManifestRow
from rimscreen_models.names import without_extension

MOST_NAMESAKES = 100
LONGEST_PART = 255  # of a path, in the index: PostgreSQL limits an entry's size
CONTESTED = "Row {} of the manifest fits more than one file. Give each file's folder in the manifest."


@dataclass(frozen=True)
class Match:
    rows: list[ManifestRow]  # more than one, if they fit equally well
    exact: bool


def values_of(rows: Iterable[ParsedRow], sites: Sequence[Site], batch: Batch) -> list[dict[str, Any]]:
    """`sites` are the user's."""
    values, called = [], cache(lambda name: site_called(name, sites))
    for row in rows:
        fields = {name: getattr(row, name) for name in row.__dataclass_fields__}
        site = fields.pop("site")
        found = called(site) if site else None
        if site and not found:
            fields["fault"] = f"Row {row.number} of the manifest: you have no site called {site}."
        place = {"batch_id": batch.id, "site_id": found.id if found else batch.site_id}
        names = {"base_name": _base_name(row.file), "folder_name": _folder_name(row.file)}
        values.append(fields | place | names)
    return values


def add(db: Session, line: Line, values: Sequence[dict[str, Any]]) -> None:
    insert = sa.insert(ManifestRow).execution_options(render_nulls=True)
    db.execute(insert, [one | {"manifest_id": line.id} for one in values])


def count_of(db: Session, line: Line) -> int:
    its_own = ManifestRow.batch_id == line.batch_id, ManifestRow.manifest_id == line.id
    return db.scalar(sa.select(sa.func.count()).where(*its_own)) or 0


def manifests_in(db: Session, batch_id: int) -> Sequence[str]:
    return db.scalars(sa.select(Line.file).filter_by(batch_id=batch_id, kind="manifest")).all()


def covers(manifest_name: str, name: str) -> bool:
    folder = _path(manifest_name)[:-1]
    return _path(name)[: len(folder)] == folder


def find(db: Session, batch_id: int, names: Sequence[str], sole_manifest: bool) -> list[Match | None]:
    """For each name, the rows that fit it best."""

    def rows_called(names: Sequence[str]) -> sa.Select[ManifestRow, str]:
        base_names = {base_name for name in names for base_name in _base_names(name)}
        query = sa.select(ManifestRow, Line.file).join(Line, Line.id == ManifestRow.manifest_id)
        return query.where(ManifestRow.batch_id == batch_id, ManifestRow.base_name.in_(base_names))

    def best(name: str, rows: Iterable[tuple[ManifestRow, str]]) -> Match | None:
        fits: dict[tuple[int, ...], list[ManifestRow]] = defaultdict(list)
        for row, manifest_name in rows:
            if fit := _fit(name, manifest_name, row.file, sole_manifest):
                fits[fit].append(row)
        return Match(fits[max(fits)], exact=bool(max(fits)[0])) if fits else None

    # By folder first, since an export may call every patient's photographs R.jpg and L.jpg.
    in_folders = ManifestRow.folder_name.in_({"", *map(_folder_name, names)})
    near = db.execute(rows_called(names).where(in_folders)).all()
    matches = []
    for name in names:
        bases, folders = _base_names(name), (_folder_name(name), "")
        its_own = [(row, file) for row, file in near if row.base_name in bases and row.folder_name in folders]
        matches.append(
            best(name, its_own) or best(name, db.execute(rows_called([name]).limit(MOST_NAMESAKES)))
        )
    return matches


def afresh(db: Session, matches: Sequence[Match | None]) -> list[Match | None]:
    """With their rows as they are in this transaction, which has locked the batch."""
    ids = [row.id for match in matches if match for row in match.rows]
    rows = (
        {row.id: row for row in db.scalars(sa.select(ManifestRow).where(ManifestRow.id.in_(ids)))}
        if ids
        else {}
    )
    return [match and Match([rows[row.id] for row in match.rows], match.exact) for match in matches]


def contest(db: Session, user: User, match: Match, line: Line) -> str | None:
    """Why the file cannot have its row, if another has it. That other may be the wrong one too."""
    row = match.rows[0]
    rival = row.line
    if rival is None or rival.sha256 in (None, line.sha256):
        return None
    if rival.file != line.file and without_extension(rival.file) == without_extension(line.file):
        return None  # one photograph in two formats
    doubt = CONTESTED.format(row.number)
    db.flush()  # the rival may have come in the same request
    if rival.photograph_id and rival.status == "accepted" and match.exact >= row.exact:
        rival.reason = doubt
        add_mistake(db, user, rival.photograph_id, "patient", doubt)
    return None if match.exact > row.exact else doubt


def tick_off(match: Match, line: Line) -> None:
    for row in match.rows:
        if row.line is None or match.exact > row.exact:
            row.line, row.exact = line, match.exact


def _path(name: str) -> list[str]:
    return parts_of(name.casefold())


def _base_name(name: str) -> str:
    return "".join(_path(name)[-1:])[:LONGEST_PART]


def _base_names(name: str) -> set[str]:
    """A row may leave out the extension."""
    return {_base_name(name), without_extension(_base_name(name))}


def _folder_name(name: str) -> str:
    return "".join(_path(name)[-2:-1])[:LONGEST_PART]


def _fit(name: str, manifest_name: str, row_file: str, sole_manifest: bool) -> tuple[int, ...] | None:
    """How well a row fits a file; higher is better. One path must be the end of the other.

    Cameras reuse names, so a manifest reaches outside its folder only if it is the batch's only one,
    and never outside its ZIP.
    """
    folder, stated = _path(manifest_name)[:-1], _path(row_file)
    in_zip = max((depth for depth, part in enumerate(folder, start=1) if is_archive(part)), default=0)
    reach = folder[:in_zip] if sole_manifest else folder
    if _path(name)[: len(reach)] != reach:
        return None
    for path in (_path(name), _path(without_extension(name))):
        beside = path[: len(folder)] == folder
        below = path[len(folder) :] if beside else path
        shared = len(stated) if path[-len(stated) :] == stated else len(below)
        if stated and path[-shared:] == stated[-shared:]:
            return below == stated, beside and len(folder) + 1, shared
    return None


def check_in_time(db: Session, line: Line, manifest: Manifest) -> None:
    """A file that came before its row has been filed without it."""
    ticked = sa.exists().where(ManifestRow.line_id == Line.id)
    earlier = db.scalars(
        sa.select(Line.file).where(Line.batch_id == line.batch_id, Line.sha256.is_not(None), ~ticked)
    ).all()
    stated = defaultdict(list)
    for row in manifest.rows if earlier else []:
        stated[_base_name(row.file)].append(row.file)
    for name in earlier:
        files = [file for base in _base_names(name) for file in stated.get(base, [])]
        if any(_fit(name, line.file, file, sole_manifest=False) for file in files):
            raise Conflict("The manifest came after files that it lists. Send it first, in a new batch.")
