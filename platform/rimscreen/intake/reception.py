"""Taking files in. The object is stored first, then everything about it commits at once."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO

import sqlalchemy as sa

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.keys import original_key
from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.programme import Programme
from rimscreen.intake import actions, clinical_rows, copies, limits, manifest_rows, queries, validation
from rimscreen.intake.answers import answers_at
from rimscreen.intake.archives import Archive
from rimscreen.intake.arrivals import Arrival, examine, spooled
from rimscreen.intake.cells import NoList
from rimscreen.intake.columns import WhichColumns
from rimscreen.intake.known import Known
from rimscreen.intake.manifests import Ask, Manifest, read_manifest
from rimscreen.intake.names import is_archive, is_manifest, is_spreadsheet
from rimscreen.intake.patterns import Pattern
from rimscreen.intake.receipts import Writing, check_open, writing
from rimscreen.intake.stored import check_still_stored
from rimscreen.records.tables.intake import Batch, DateOrder, Line, LineKind, LineStatus, ManifestRow
from rimscreen_models.dicom import NotAPhotograph
from rimscreen_models.limits import check_bytes
from rimscreen_models.names import eye_from_name, is_clutter
from rimscreen_models.results import Refused

ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Sent:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int | None = None  # as the sender said
    key: str | None = None
    whose: Callable[[], str | None] = lambda: None  # the patient's id, for a file that is not taken

    @classmethod
    def of(cls, name: str, stream: IO[bytes], size: int | None = None, key: str | None = None) -> "Sent":
        return cls(name, lambda: nullcontext(stream), size, key)

    @classmethod
    def unsent(cls, name: str, size: int | None, key: str | None = None) -> "Sent":
        """One that is too large to send, or that the sender could not open."""

        def refuse() -> AbstractContextManager[IO[bytes]]:
            if size is not None:
                (limits.check_archive_bytes if is_archive(name) else check_bytes)(size)
            raise Refused("The sender could not open the file.")

        return cls(name, refuse, size, key)


class Reception:
    """Gives each file that is sent to a batch its line on the receipt."""

    def __init__(self, programme: Programme, actor: Actor, batch: Batch, ask: Ask = "if_needed") -> None:
        self.programme, self.database, self.actor, self.batch = programme, programme.database, actor, batch
        self.manifests, self.ask = batch.manifests, ask

    def receive(self, sent: Sent) -> Line:
        check_open(self.batch)
        if self.batch.source_id:
            return self._receive_files([sent])[0]
        if _is_list(sent):
            return self._receive_spreadsheet(sent)
        if is_archive(sent.name) and not is_clutter(sent.name):
            return self._receive_archive(sent)
        return self._receive_files([sent])[0]

    def receive_parcel(self, files: Sequence[Sent]) -> list[Line]:
        check_open(self.batch)
        if any((is_manifest(one.name) or is_archive(one.name)) and not is_clutter(one.name) for one in files):
            raise Problem("Send a manifest or a ZIP by itself.")
        return self._receive_files(files)

    def receive_manifest(self, sent: Sent) -> Line:
        """The uploader's own choice, which overrides any among the files."""
        return self._receive_list(sent, chosen=True)

    def note_unsent(self, name: str, size: int | None, key: str | None) -> Line:
        sent = Sent.unsent(name, size, key)
        if is_spreadsheet(name) and not is_manifest(name):
            check_open(self.batch)
            return self._receive_files([sent])[0]
        return self.receive(sent)

    def _receive_spreadsheet(self, sent: Sent) -> Line:
        """Whatever its name, it is a manifest if it lists photographs and no other has a better claim."""
        with self.database.read() as db:
            named = filter(is_manifest, manifest_rows.manifests_in(db, self.batch.id))
        if self.batch.manifest_chosen:
            reason = "Not read, since another manifest was chosen."
        elif not is_manifest(sent.name) and any(manifest_rows.covers(one, sent.name) for one in named):
            reason = "Not read, since its folder has a manifest."
        else:
            try:
                return self._receive_list(sent, chosen=False)
            except NoList:
                if is_manifest(sent.name):
                    raise
                reason = "A spreadsheet that lists no photographs."
        return self._commit(self._line(sent, "skipped", reason))

    def _receive_list(self, sent: Sent, chosen: bool) -> Line:
        """One that cannot be read is an error, so that the sender stops before its files go unidentified."""
        certain = chosen or is_manifest(sent.name)
        try:
            with sent.open() as stream, spooled(stream, sent.size, limits.check_manifest_bytes) as file:
                file.seek(0)
                data = file.read()
        except Refused as reason:
            raise Problem(str(reason)) from None
        with self.database.read() as db:
            order, answers = queries.date_order(db), answers_at(db, self.batch.site_id)
        manifest = read_manifest(data, order, answers, self.ask, certain, self.batch.purpose)
        line = self._store_rows(
            self._line(sent, "skipped", _describe(manifest), "manifest"), manifest, chosen
        )
        self.manifests += 1
        return line

    def _store_rows(self, line: Line, manifest: Manifest, chosen: bool) -> Line:
        """In short transactions, so that a long one shuts nobody out. Sent again, it carries on."""
        assert isinstance(self.actor, User), "A source sends no manifest."
        with self.database.read() as db:
            sites = sites_of(db, self.actor)
        with self._receipt([line]) as receipt:
            if receipt.takes(line):
                manifest_rows.check_in_time(receipt.db, line, manifest)
                receipt.add(line)
            line = receipt.lines[0]
        with self.database.read() as db:
            stored = manifest_rows.count_of(db, line)
        for start in range(stored, len(manifest.rows), ROWS_AT_ONCE):
            values = manifest_rows.values_of(manifest.rows[start : start + ROWS_AT_ONCE], sites, self.batch)
            with self._receipt([line]) as receipt:
                db, batch = receipt.db, receipt.batch
                manifest_rows.add(db, line, values)
                if start + ROWS_AT_ONCE >= len(manifest.rows):
                    batch.manifests = len(manifest_rows.manifests_in(db, batch.id))
                    batch.manifest_chosen |= chosen
                    record(db, self.actor, "manifest_read", batch_id=batch.id, rows=len(manifest.rows))
        return line

    def _receive_files(self, files: Sequence[Sent]) -> list[Line]:
        """They commit together, which costs little more than one alone."""
        said, began_at = self._said_of([sent.name for sent in files]), now()
        lines = [self._store(sent, arrival) for sent, (arrival, _) in zip(files, said, strict=True)]
        with self._receipt(lines) as receipt:
            stored = {
                one.sha256 for line, (one, _) in zip(lines, said, strict=True) if line.status == "accepted"
            }
            check_still_stored(receipt.db, self.programme.objects, stored, began_at)
            known = Known(receipt.db, [arrival for arrival, _ in said])
            matches = manifest_rows.afresh(receipt.db, [match for _, match in said])
            for line, (arrival, _), match in zip(lines, said, matches, strict=True):
                if receipt.takes(line):
                    if line.status == "accepted" and arrival.purpose == "validation":
                        validation.admit(receipt.db, receipt.batch, line, arrival, match)
                    elif line.status == "accepted":
                        actions.admit(known, self.actor, receipt.batch, line, arrival, match)
                        clinical_rows.record_with_file(known, receipt.batch, line, arrival)
                    receipt.add(line)
                    if match and not is_clutter(line.file):
                        manifest_rows.tick_off(match, line)
        return receipt.lines

    def _store(self, sent: Sent, arrival: Arrival) -> Line:
        if is_clutter(sent.name):
            return self._line(sent, "skipped", "A file that the operating system made.")
        try:
            if self.batch.source_id and (is_archive(sent.name) or is_spreadsheet(sent.name)):
                # A manifest would go on to name later files' patients, and cameras use their names again.
                raise Refused("A source's ZIPs and manifests are not read. Upload it by hand.")
            if is_archive(sent.name):
                raise Refused("It is a ZIP inside a ZIP. Send it by itself.")
            with sent.open() as stream, spooled(stream, sent.size) as file:
                examine(arrival, file)
                if arrival.purpose == "validation":
                    validation.check_diagnosed(arrival)
                if original := copies.original_of(self.programme, arrival, file):
                    arrival.sha256, arrival.size = original.sha256, original.size
                else:
                    self.programme.objects.put(original_key(arrival.sha256), file)
            line = self._line(sent, "accepted", arrival.remark)
        except Refused as refusal:
            arrival.patient_identifier = arrival.patient_identifier or sent.whose()
            line = self._line(
                sent, "skipped" if isinstance(refusal, NotAPhotograph) else "refused", str(refusal)
            )
        line.site_id = arrival.site_id
        if arrival.purpose != "validation":
            line.patient_identifier = arrival.patient_identifier and arrival.patient_identifier[:255]
        return line

    def _receive_archive(self, sent: Sent) -> Line:
        """Its own line comes last, so a ZIP that has one was taken whole. It is read where it lies."""
        try:
            limits.check_archive_bytes(sent.size or 0)
            with sent.open() as file:
                limits.check_archive_bytes(file.seek(0, os.SEEK_END))
                count = self._unpack(sent, Archive(file))
        except Refused as reason:
            return self._commit(self._line(sent, "refused", str(reason), "archive"))
        reason_given = f"A ZIP. Files in it, each with its own line: {count:,}."
        return self._commit(self._line(sent, "skipped", reason_given, "archive"))

    def _unpack(self, sent: Sent, archive: Archive) -> int:
        members = [
            Sent(
                f"{sent.name}/{member.filename}",
                partial(archive.open, member),
                member.file_size,
                sent.key and f"{sent.key}/{number}",
            )
            for number, member in enumerate(archive.members)
        ]
        with self.database.read() as db:
            taken = set(db.scalars(sa.select(Line.key).filter_by(batch_id=self.batch.id)))
        waiting = [member for member in members if not (member.key and member.key in taken)]
        if self.batch.received + len(waiting) > limits.MAX_FILES:
            raise Refused(f"The ZIP would take the batch past its limit of {limits.MAX_FILES:,} files.")
        manifests = set(filter(_is_list, members))  # even if taken: one may have been cut off
        for member in sorted(manifests, key=lambda member: (not is_manifest(member.name), member.name)):
            try:
                self._receive_spreadsheet(member)
            except Problem as problem:
                will_answer = isinstance(problem, WhichColumns) and self.ask != "if_needed"
                if will_answer or isinstance(problem, Unavailable):
                    raise
                raise Refused(f"{problem} None of the ZIP's files was taken.") from None
        files = [member for member in waiting if member not in manifests]
        for start in range(0, len(files), limits.MAX_FILES_IN_PARCEL):
            self._receive_files(files[start : start + limits.MAX_FILES_IN_PARCEL])
        return len(members)

    def _said_of(self, names: Sequence[str]) -> list[tuple[Arrival, manifest_rows.Match | None]]:
        matches: Sequence[manifest_rows.Match | None] = [None] * len(names)
        with self.database.read() as db:
            order = queries.date_order(db) if self.batch.pattern else None
            if self.manifests:
                matches = manifest_rows.find(db, self.batch.id, names, self.manifests == 1)
        return [
            (self._arrival(name, order, match), match) for name, match in zip(names, matches, strict=True)
        ]

    def _arrival(self, name: str, order: DateOrder | None, match: manifest_rows.Match | None) -> Arrival:
        batch, eye, named = self.batch, eye_from_name(name), None
        arrival = Arrival(
            site_id=batch.site_id,
            patient_identifier=batch.patient_identifier,
            visit_date=batch.visit_date,
            purpose=batch.purpose,
            eye=eye,
            eye_source="name" if eye else None,
        )
        if batch.pattern and (named := Pattern(batch.pattern).read(name, order)):
            arrival.add_name(named)
        if match:
            arrival.add_row(match.rows[0])
        if match and len({_facts(row) for row in match.rows}) > 1:
            numbers = " and ".join(str(row.number) for row in match.rows[:2])
            arrival.contradiction = f"Rows {numbers} of the manifest both fit this file, and they differ."
        if self.manifests and not match:
            arrival.remark = "The manifest has no row for this file."
        elif batch.pattern and not (named or match):
            arrival.remark = "The file's name does not fit the pattern."
        return arrival

    def _line(self, sent: Sent, status: LineStatus, reason: str | None, kind: LineKind = "file") -> Line:
        return Line(
            batch_id=self.batch.id,
            site_id=self.batch.site_id,
            key=sent.key,
            file=sent.name,
            kind=kind,
            status=status,
            reason=reason,
            patient_identifier=self.batch.patient_identifier,
        )

    def _receipt(self, lines: Sequence[Line]) -> AbstractContextManager[Writing]:
        return writing(self.database, self.actor, lines)

    def _commit(self, line: Line) -> Line:
        with self._receipt([line]) as receipt:
            if receipt.takes(line):
                receipt.add(line)
        return receipt.lines[0]


def _is_list(sent: Sent) -> bool:
    return is_spreadsheet(sent.name) and not is_clutter(sent.name)


def _facts(row: ManifestRow) -> tuple[object, ...]:
    return (
        row.site_id,
        row.patient_identifier,
        row.visit_date,
        row.eye,
        row.birth_date,
        row.diagnosis,
        str(row.extras),
        bool(row.fault),
    )


def _describe(manifest: Manifest) -> str:
    unused = (
        f" Columns not used: {', '.join(manifest.unused_columns[:10])}." if manifest.unused_columns else ""
    )
    return f"The manifest. Rows read: {len(manifest.rows):,}.{unused}"
