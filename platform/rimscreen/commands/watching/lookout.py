"""Looking through a camera's folder, and putting each finished file in the outbox."""

import io
import logging
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rimscreen.commands.watching import wholeness
from rimscreen.commands.watching.outbox import FileOutbox, Outgoing, digest
from rimscreen.intake.names import is_archive, is_manifest
from rimscreen.intake.patterns import Pattern
from rimscreen_models.dicom_tags import is_dicom
from rimscreen_models.files import find_files
from rimscreen_models.limits import MAX_BYTES
from rimscreen_models.names import eye_from_name, is_clutter
from rimscreen_models.table import shown

# How long a file must have stayed as it is.
SECONDS_AT_REST = 1
SECONDS_IF_UNFILLED = 15
SECONDS_IF_UNFINISHED = 120  # then it goes as it is, so that its receipt says what is wrong
SECONDS_BETWEEN_TRIES = 5

SECONDS_OF_TAKING = 2  # in one look, so that old files keep no new one waiting
SECONDS_UNTIL_OLD = 3600
ROOM_FOR_OLD_FILES = 200_000_000  # bytes in the outbox; an old file is safe where it is

log = logging.getLogger(__name__)


@dataclass
class Sighting:
    version: str
    since: float
    due: float
    unfilled: Outgoing | None = None  # it looked whole, so it is kept in case the camera writes over it
    is_other: bool = False  # than a picture


class Lookout:
    def __init__(
        self, folder: Path, outbox: FileOutbox, pattern: Pattern | None, since: float | None
    ) -> None:
        self.folder, self.outbox, self.pattern, self.since = folder, outbox, pattern, since
        self.sightings: dict[str, Sighting] = {}
        self.other_kinds: set[str] = set()

    def look(self, now: float) -> bool:
        """False if the folder, or one in it, cannot be read. `now` is by the monotonic clock."""
        found, readable = self._new_files()
        for name, old in list(self.sightings.items()):
            if name not in found or _version(found[name][1]) != old.version:
                if old.unfilled and not (name in found and _goes_on(found[name][0], old.unfilled)):
                    self._add(old.unfilled, None)
                del self.sightings[name]
        for name, (_, facts) in found.items():
            self.sightings.setdefault(name, Sighting(_version(facts), now, now + SECONDS_AT_REST))

        deadline = time.monotonic() + SECONDS_OF_TAKING
        for name, (path, facts) in sorted(found.items(), key=lambda one: -one[1][1].st_mtime):
            sighting = self.sightings[name]
            if sighting.due <= now and not sighting.is_other:
                if _is_old(facts) and self.outbox.bytes_waiting() > ROOM_FOR_OLD_FILES:
                    break
                sighting.due = now + SECONDS_BETWEEN_TRIES
                self._examine(name, path, facts, now - sighting.since)
                if time.monotonic() > deadline:
                    break
        return readable

    def _new_files(self) -> tuple[dict[str, tuple[Path, os.stat_result]], bool]:
        found, readable = {}, self.folder.is_dir()
        for path in find_files([self.folder]) if readable else ():
            name = shown(path.relative_to(self.folder))
            with suppress(OSError):  # it has gone
                facts = path.stat()
                readable &= not stat.S_ISDIR(facts.st_mode)
                is_wanted = stat.S_ISREG(facts.st_mode) and (not self.since or facts.st_mtime >= self.since)
                if is_wanted and not self.outbox.has_seen(name, _version(facts)) and not is_clutter(name):
                    found[name] = path, facts
        return found, readable

    def _examine(self, name: str, path: Path, facts: os.stat_result, rested: float) -> None:
        sighting, given_up = self.sightings[name], rested >= SECONDS_IF_UNFINISHED
        if is_archive(name) or is_manifest(name):  # only so that its receipt says what to do with it
            key = name if is_manifest(name) else f"{name} {facts.st_mtime_ns}"
            if given_up or is_manifest(name):
                self.outbox.add(Outgoing(name, data=b""), key, sighting.version)
            return
        try:
            with path.open("rb") as file:
                if not (wholeness.is_named_as_picture(name) or wholeness.opens_as_picture(file.read(1024))):
                    self._pass_over(name, sighting)
                    return
                file.seek(0)
                data = file.read(MAX_BYTES) if facts.st_size <= MAX_BYTES else None
            if _version(path.stat()) != sighting.version:
                return
        except OSError:  # Windows locks a file while it is written. It is tried again, even once reported.
            if given_up and wholeness.is_named_as_picture(name):
                self.outbox.add(Outgoing(name), f"{name} {sighting.version}", None)
            return
        if data is None:
            if given_up:
                self.outbox.add(Outgoing(name, size=facts.st_size), name, sighting.version)
            return
        written = datetime.fromtimestamp(max(facts.st_mtime, 0), UTC).astimezone().date()
        outgoing = Outgoing(name, None if is_dicom(io.BytesIO(data)) else str(written), len(data), data)
        if not given_up and not wholeness.is_whole(data):
            return
        if not given_up and wholeness.is_temporary(name):
            return
        if rested < SECONDS_IF_UNFILLED and wholeness.may_be_unfilled(data):
            sighting.unfilled = None if _is_old(facts) else outgoing
            return
        self._add(outgoing, sighting.version)
        sighting.unfilled = None

    def _add(self, file: Outgoing, version: str | None) -> None:
        """A file that was moved or copied is not sent again, unless its name now tells something else."""
        named = self.pattern and self.pattern.read(file.name, "day_first")
        told = (named.patient_identifier, named.eye, str(named.visit_date)) if named else None
        self.outbox.add(file, f"{digest(file.data or b'')} {told} {eye_from_name(file.name)}", version)

    def _pass_over(self, name: str, sighting: Sighting) -> None:
        sighting.is_other = True
        kind = Path(name).suffix.lower()
        if kind[1:].isalpha() and len(kind) <= 5 and kind not in self.other_kinds:
            self.other_kinds.add(kind)
            log.info("Passing over %s files that are not pictures.", kind)


def _version(facts: os.stat_result) -> str:
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def _is_old(facts: os.stat_result) -> bool:
    return facts.st_mtime < time.time() - SECONDS_UNTIL_OLD


def _goes_on(path: Path, earlier: Outgoing) -> bool:
    """Whether the file is the earlier one, with more of it written."""
    written = (earlier.data or b"").rstrip(b"\0")
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(written)) == written
    return False
