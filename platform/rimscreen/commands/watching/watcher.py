"""`rimscreen watch`: one thread fills the outbox, and another sends it, so an outage delays no look."""

import io
import logging
import os
import socket
import sqlite3
import threading
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from rimscreen.commands.client import Client
from rimscreen.commands.sender import BYTES
from rimscreen.commands.watching.lookout import Lookout
from rimscreen.commands.watching.outbox import FileOutbox, Outgoing, digest
from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.settings import Settings
from rimscreen.intake.patterns import Pattern
from rimscreen_models.table import shown

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_BEATS = 60
MOST_SECONDS_TO_BACK_OFF = 20
LONGEST_NAME = 100

log = logging.getLogger(__name__)


class Forwarder:
    def __init__(
        self, client: Client, outbox: FileOutbox, source: dict[str, str | None], pattern: str | None
    ):
        self.client, self.outbox, self.source, self.pattern = client, outbox, source, pattern
        self.folder_is_readable = True
        self.next_beat = time.monotonic()

    def beat(self) -> None:
        self.client.call("POST", "folders/heartbeat", json=self.source)
        self.next_beat = time.monotonic() + SECONDS_BETWEEN_BEATS

    def run(self) -> None:
        pause, trouble = SECONDS_BETWEEN_LOOKS, None
        while True:
            try:
                self.send_all()
                if trouble:
                    log.info("Everything that waited has been sent.")
                pause, trouble = SECONDS_BETWEEN_LOOKS, None
            except Exception as error:
                cause = str(error) if isinstance(error, Problem) else f"{type(error).__name__}."
                if cause != trouble:
                    log.warning("%s New files are kept, and will be sent.", cause)
                pause, trouble = min(2 * pause, MOST_SECONDS_TO_BACK_OFF), cause
                self.next_beat = time.monotonic()
            time.sleep(pause)

    def send_all(self) -> None:
        number, fault = 0, None
        while True:
            if self.folder_is_readable and time.monotonic() >= self.next_beat:
                self.beat()
            if not (found := self.outbox.first_after(number)):
                break
            number, file = found
            try:
                self._send(file)
                self.outbox.remove(number)
            except Problem as problem:
                self.beat()  # if the server answers this, the fault is that file's, and the others go on
                fault = problem
        if fault:
            raise fault

    def _send(self, file: Outgoing) -> None:
        unsent = {"unsent": "true", "size": file.size} if file.data is None else {}
        line = self.client.call(
            "POST",
            "folders/files",
            params=self.source | {"pattern": self.pattern, "visit_date": file.day} | unsent,
            data=io.BytesIO(file.data) if file.data else None,
            headers=BYTES | {"File-Name": quote(file.name)},
        )
        log.info("Sent a file: %s. %s", line["status"], line["reason"] or "")


def watch(
    settings: Settings,
    folder: Path,
    site: str | None,
    pattern: str | None,
    name: str | None,
    since: datetime | None,
) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger(__package__).setLevel(logging.INFO)
    folder, client, reader = folder.resolve(), Client(settings), Pattern(pattern) if pattern else None
    name = name or f"{socket.gethostname()}:{shown(Path(folder.name))}"[:LONGEST_NAME]
    path = settings.in_data(f"watch-{digest(os.fsencode(os.path.normcase(folder)))[:16]}.sqlite")
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            outbox = FileOutbox(path)
            forwarder = Forwarder(client, outbox, {"name": name, "site": site}, pattern)
            _check_welcome(forwarder)
            threading.Thread(target=forwarder.run, daemon=True).start()
            log.info("Watching, as the source %s.", name)
            if not pattern:
                log.info("With no --pattern, only a DICOM file tells whose it is.")
            _keep_looking(Lookout(folder, outbox, reader, since.timestamp() if since else None), forwarder)
    except Timeout:
        raise Problem("Another `rimscreen watch` has that folder.") from None
    except (OSError, sqlite3.Error) as error:
        raise Problem(f"RIMSCREEN_DATA: cannot use {path}: {error}.") from error


def _check_welcome(forwarder: Forwarder) -> None:
    """A wrong token or site stops it while somebody is looking. An outage does not."""
    try:
        forwarder.beat()
    except Problem as problem:
        if problem.code not in (Unavailable.code, "switched_off", "failed"):
            raise


def _keep_looking(lookout: Lookout, forwarder: Forwarder) -> None:
    trouble = None
    while True:
        began, last = time.monotonic(), trouble
        try:
            trouble = None if lookout.look(began) else "The folder, or one in it, cannot be read."
        except sqlite3.Error as error:
            trouble = f"Cannot keep a copy of a file in RIMSCREEN_DATA: {error}."
        if trouble != last:
            log.warning(trouble or "The folder is being watched again.")
        forwarder.folder_is_readable = not trouble
        time.sleep(max(SECONDS_BETWEEN_LOOKS, min(time.monotonic() - began, 5)))
