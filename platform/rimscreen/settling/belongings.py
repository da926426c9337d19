"""Finding what is a patient's, for erasure. Files that state no patient are judged by their paths."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.registers import sites_sharing
from rimscreen.core.problems import Conflict
from rimscreen.intake.names import parts_of
from rimscreen.records.tables.intake import Batch, Line, ManifestRow
from rimscreen.records.tables.patients import Patient, folded
from rimscreen.records.tables.studies import Photograph, Placement, Study

SHORTEST_TELLING_ID = 5  # a shorter one may as well be a year, or a camera's count
SHORTEST_TELLING_WORD = 3

Path = tuple[str, ...]


@lru_cache(1000)  # a batch's files share their folders
def words_of(text: str) -> tuple[str, ...]:
    """Letters and digits apart, so that `Quill7731` is as `Quill 7731`."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", text.lower() if text.isascii() else folded(text)))


class Signs:
    """How a patient's id or name shows in a path."""

    def __init__(self, db: Session, patients: Sequence[Patient], others: sa.ColumnElement[bool]) -> None:
        """`others` are the rest of their register. What one of those has too is no sign."""

        def is_shared(which: sa.ColumnElement[bool]) -> bool:
            return bool(db.scalar(sa.select(sa.exists().where(others, which))))

        self.twinned = {one.key for one in patients if is_shared(Patient.key == one.key)}
        self.ids = [words_of(one.identifier) for one in patients if one.key not in self.twinned]
        names = [words_of(one.name or "") for one in patients]
        self.all_words = {word for words in (*names, *self.ids) for word in words}
        self.words = {word for name in names for word in name if len(word) >= SHORTEST_TELLING_WORD}
        self.names = [
            set(name)
            for name in names
            if len(name) > 1 and not is_shared(sa.and_(*(Patient.folded_name.contains(one) for one in name)))
        ]

    def has_name(self, text: str) -> bool:
        words = set(words_of(text))
        return any(name <= words for name in self.names)

    def has_id(self, text: str, shortest: int = 1) -> bool:
        words = f" {' '.join(words_of(text))} "
        return any(f" {' '.join(one)} " in words for one in self.ids if len("".join(one)) >= shortest)

    def tells(self, text: str) -> bool:
        return self.has_name(text) or self.has_id(text, SHORTEST_TELLING_ID)

    def is_only(self, text: str) -> bool:
        """It is made of their id and name, and nothing else."""
        words = set(words_of(text.removesuffix(".zip")))
        return bool(words) and words <= self.all_words

    def hints(self, text: str) -> bool:
        return self.has_id(text) or self.has_name(text) or not self.words.isdisjoint(words_of(text))

    def begins(self, text: str, not_these: set[str]) -> bool:
        """With their id, or it has a word of their name."""
        words = words_of(text)
        by_id = any(one and words[: len(one)] == one for one in self.ids)
        return by_id or not (self.words - not_these).isdisjoint(words)


@dataclass
class Belongings:
    patients: Sequence[Patient]
    signs: Signs
    study_ids: set[int] = field(default_factory=set)
    photograph_ids: set[int] = field(default_factory=set)
    line_ids: set[int] = field(default_factory=set)
    row_ids: set[int] = field(default_factory=set)
    batch_ids: set[int] = field(default_factory=set)  # that brought anything of theirs
    # Another patient's files, in a path that names this one.
    named_line_ids: set[int] = field(default_factory=set)

    @property
    def by_key(self) -> list[Patient]:
        """Those of their records whose id is nobody else's."""
        return [one for one in self.patients if one.key not in self.signs.twinned]


def find(db: Session, patients: Sequence[Patient]) -> Belongings:
    """Raises a `Conflict` if a person must first say whose a file is."""
    ids = [one.id for one in patients]
    sites = {site_id for one in patients for site_id in db.scalars(sites_sharing(one.site_id))}
    others = Patient.site_id.in_(sites) & Patient.id.not_in(ids) & Patient.erased_at.is_(None)
    found = Belongings(patients, Signs(db, patients, others))
    found.study_ids = set(db.scalars(sa.select(Study.id).where(Study.patient_id.in_(ids))))
    found.photograph_ids = set(db.scalars(_last_placed().where(Placement.study_id.in_(found.study_ids))))

    digests = sa.select(Photograph.sha256).where(Photograph.id.in_(found.photograph_ids))
    in_sets = sa.select(Photograph.id).where(Photograph.validation, Photograph.sha256.in_(digests))
    found.photograph_ids |= set(db.scalars(in_sets.where(Photograph.site_id.in_(sites))))
    copies = Line.photograph_id.in_(found.photograph_ids) | Line.site_id.in_(sites) & Line.sha256.in_(digests)
    twins_held = naming(Line, patients) & (Line.status == "held")
    for which in (copies, naming(Line, found.by_key), twins_held):
        for line_id, batch_id in db.execute(sa.select(Line.id, Line.batch_id).where(which)):
            found.line_ids.add(line_id)
            found.batch_ids.add(batch_id)
    theirs = naming(ManifestRow, found.by_key) | _under_a_former_id(found, others)
    for row in db.scalars(sa.select(ManifestRow).where(theirs)):
        found.row_ids.add(row.id)
        found.batch_ids.add(row.batch_id)
        if row.line_id and db.get_one(Line, row.line_id).status in ("refused", "skipped"):
            found.line_ids.add(row.line_id)

    for batch_id in sorted(found.batch_ids):
        _search_batch(db, found, batch_id)
    _search_other_batches(db, found, sites)
    found.row_ids |= set(db.scalars(sa.select(ManifestRow.id).where(ManifestRow.line_id.in_(found.line_ids))))
    _check_settled(db, found)
    return found


def _under_a_former_id(found: Belongings, others: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Rows with their name, and the id that their files came with, which has since been put right."""
    came_with = sa.select(Line.patient_key).where(Line.photograph_id.in_(found.photograph_ids))
    return (
        ManifestRow.patient_key.in_(came_with)
        & ManifestRow.patient_name.in_([one.name for one in found.patients if one.name])
        & ManifestRow.site_id.in_(sites_sharing(found.patients[0].site_id))
        & ~sa.exists().where(others, Patient.key == ManifestRow.patient_key)
    )


def naming(said: type[Line | Batch | ManifestRow], patients: Iterable[Patient]) -> sa.ColumnElement[bool]:
    each = ((said.patient_key == one.key) & said.site_id.in_(sites_sharing(one.site_id)) for one in patients)
    return sa.or_(sa.false(), *each)


def _last_placed() -> sa.Select[int]:
    """This takes in a file that could not be decoded, whose placement has ended."""
    return sa.select(Placement.photograph_id).where(_is_last())


def _is_last() -> sa.ColumnElement[bool]:
    later = aliased(Placement)
    return ~sa.exists().where(later.photograph_id == Placement.photograph_id, later.id > Placement.id)


@dataclass(frozen=True)
class File:
    line_id: int
    batch_id: int
    name: str
    status: str
    photograph_id: int | None
    study_id: int | None
    in_study: bool  # so it may be someone's eye
    patient_key: str | None
    patient_name: str | None

    @property
    def path(self) -> Path:
        return tuple(parts_of(self.name))


def _files(db: Session, *which: sa.ColumnElement[bool]) -> Iterable[File]:
    query = (
        sa.select(Line.id, Line.batch_id, Line.file, Line.status, Line.photograph_id, Study.id)
        .add_columns(Placement.id.is_not(None) & Placement.replaced_at.is_(None))
        .add_columns(sa.func.coalesce(Patient.key, Line.patient_key), Patient.name)
        .select_from(Line)
        .outerjoin(Placement, (Placement.photograph_id == Line.photograph_id) & _is_last())
        .outerjoin(Study, Study.id == Placement.study_id)
        .outerjoin(Patient, Patient.id == Study.patient_id)
        .where(~Line.erased, *which)
    )
    return (File(*row) for row in db.execute(query))


def _search_batch(db: Session, found: Belongings, batch_id: int) -> None:
    signs, files = found.signs, list(_files(db, Line.batch_id == batch_id))
    rest = [file for file in files if file.line_id not in found.line_ids]
    others = [file for file in rest if file.patient_key]
    only_theirs = _folders(file for file in files if file.line_id in found.line_ids) - _folders(others)
    one_each = _with_a_folder_each(others)
    beside_others = {folder for folder in only_theirs if folder[:-1] in one_each}
    others_words = {word for file in others for word in words_of(file.patient_name or "")}
    for file in rest:
        # The names of its folders that hold files of no other patient. A ZIP is its own folder too.
        path = file.path
        folders = [path[depth] for depth in range(len(path)) if path[: depth + 1] in only_theirs]
        if file.patient_key:
            if signs.has_name(file.name) or any(map(signs.tells, file.path[:-1])):
                found.named_line_ids.add(file.line_id)
        elif signs.has_name(file.name) or any(signs.tells(one) or signs.is_only(one) for one in folders):
            _take(found, file)
        elif (
            signs.tells(file.name)
            or beside_others & _folders([file])
            or any(signs.begins(one, others_words) for one in folders)
        ):
            _take_unless_an_eye(found, file)
        elif file.status == "skipped":
            if folders or signs.hints(file.name):
                _take(found, file)
        elif not file.in_study and signs.begins("".join(file.path[-1:]), others_words):
            _take(found, file)
    unnamed = sa.select(ManifestRow.id, ManifestRow.file, ManifestRow.patient_name)
    for row_id, name, patient_name in db.execute(unnamed.filter_by(batch_id=batch_id, patient_key=None)):
        if signs.tells(name) or signs.has_name(patient_name or ""):
            found.row_ids.add(row_id)


def _folders(files: Iterable[File]) -> set[Path]:
    return {file.path[:depth] for file in files for depth in range(1, len(file.path))}


def _with_a_folder_each(files: Iterable[File]) -> set[Path]:
    """The folders in which each patient has a folder of their own, whatever it is called."""
    patients: dict[Path, set[str | None]] = defaultdict(set)
    mixed = set()
    for file in files:
        path = file.path
        mixed.add(path[:-1])
        for depth in range(1, len(path)):
            patients[path[:depth]].add(file.patient_key)
    mixed |= {folder[:-1] for folder, keys in patients.items() if len(keys) > 1}
    return {folder[:-1] for folder in patients} - mixed


def _search_other_batches(db: Session, found: Belongings, sites: set[int]) -> None:
    """For a letter that was sent by itself."""
    elsewhere = Line.batch_id.not_in(found.batch_ids) & Line.site_id.in_(sites)
    for file in _files(db, elsewhere, Line.patient_key.is_(None), Study.patient_id.is_(None)):
        if found.signs.tells(file.name):
            _take_unless_an_eye(found, file)


def _take_unless_an_eye(found: Belongings, file: File) -> None:
    """No photograph is deleted on a guess."""
    if file.in_study:
        raise Conflict(
            f"An unidentified file in batch {file.batch_id} may be this patient's, by its path. "
            "Attach it to its patient, or delete it, first.",
            code="unsettled",
        )
    _take(found, file)


def _take(found: Belongings, file: File) -> None:
    found.line_ids.add(file.line_id)
    if file.photograph_id:
        found.photograph_ids.add(file.photograph_id)
    if file.study_id:
        found.study_ids.add(file.study_id)


def _check_settled(db: Session, found: Belongings) -> None:
    found.line_ids |= set(db.scalars(sa.select(Line.id).where(Line.photograph_id.in_(found.photograph_ids))))
    if db.scalar(sa.select(Line.id).where(Line.id.in_(found.line_ids), Line.status == "held").limit(1)):
        raise Conflict(
            "Files of this patient are held, and may be someone else's. Settle them first.", code="unsettled"
        )
    # Without its row, a file that is still to come would be kept as nobody's.
    theirs = ManifestRow.id.in_(found.row_ids) | ManifestRow.manifest_id.in_(found.line_ids)
    awaited = sa.select(Batch.id).join(ManifestRow, ManifestRow.batch_id == Batch.id)
    awaited = awaited.where(theirs, ManifestRow.line_id.is_(None))
    if batch_id := db.scalar(awaited.where(Batch.closed_at.is_(None)).limit(1)):
        raise Conflict(
            f"Batch {batch_id} is still bringing this patient's files. Wait for it, or cancel it.",
            code="unsettled",
        )
