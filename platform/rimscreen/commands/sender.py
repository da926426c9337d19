"""One batch, from the sender's side of the API."""

import io
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import date
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from rimscreen.commands.client import Client
from rimscreen.core.problems import Problem
from rimscreen.core.settings import Settings
from rimscreen.intake.archives import Archive
from rimscreen.intake.limits import MAX_FILES_IN_PARCEL, MAX_PARCEL_BYTES
from rimscreen.intake.names import is_archive, is_manifest, is_spreadsheet
from rimscreen.intake.parcels import ParcelFile, wrap
from rimscreen_models.names import is_clutter
from rimscreen_models.progress import counting
from rimscreen_models.results import Refused
from rimscreen_models.table import Result, shown

REQUESTS_AT_ONCE = 3
BYTES_IN_PARCEL = MAX_PARCEL_BYTES // 2  # which leaves room for the names
SECONDS_OF_SILENCE = 60
STATUSES = ("accepted", "duplicate", "refused", "held", "skipped")
TO_DO_AGAIN = {False: "Eyes to photograph again", True: "Eyes to export again, with no new photograph"}
BYTES = {"Content-Type": "application/octet-stream"}

Keyed = tuple[str, Path]


class Sender:
    def __init__(
        self,
        settings: Settings,
        site: str | None = None,
        patient: str | None = None,
        visit: date | None = None,
        pattern: str | None = None,
        purpose: str = "screening",
    ) -> None:
        self.client = Client(settings)
        new = {"site": site, "patient_id": patient, "visit_date": visit and visit.isoformat()}
        self.batch = self.client.call("POST", "batches", json=new | {"pattern": pattern, "purpose": purpose})
        self.path = f"batches/{self.batch['id']}"
        self.client.ride_out_outages()

    def name_columns(self, columns: Mapping[str, str]) -> None:
        with self._or_cancel("--column"):
            self.client.call("POST", f"{self.path}/columns", json={"columns": columns})

    def send(self, files: Sequence[Path], manifest: Path | None = None) -> None:
        """Sends the files and closes the batch. Each file's key is its place in the list."""
        keyed = [(str(key), path) for key, path in enumerate(files) if not is_archive(path.name)]
        if manifest:
            self._send_list("manifest", "manifest", manifest)
        lists = [one for one in keyed if is_spreadsheet(one[1].name)]
        for place, path in sorted(lists, key=lambda one: not is_manifest(one[1].name)):
            self._send_list("files", place, path)
        loose = [one for one in keyed if not is_spreadsheet(one[1].name)]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            try:
                sent = chain.from_iterable(pool.map(self._send_together, _in_parcels(loose)))
                for _ in counting(sent, "Sending", len(loose)):
                    pass
            finally:
                pool.shutdown(cancel_futures=True)
        for key, path in enumerate(files):
            if is_archive(path.name) and (line := self._send_file(str(key), path))["status"] == "refused":
                print(f"{line['file']}: {line['reason']}", file=sys.stderr)
        self.batch = self.client.call("POST", f"{self.path}/close")

    def wait(self) -> None:
        pending = self.batch["pending"]
        for left in counting(range(pending - 1, -1, -1), "Analysing"):
            remark_at = time.monotonic() + SECONDS_OF_SILENCE
            while self.batch["pending"] > left:
                if time.monotonic() > remark_at:
                    print(f"Still waiting for {left + 1}. The workers are busy or stopped.", file=sys.stderr)
                    remark_at += SECONDS_OF_SILENCE
                # Each look counts the whole batch, so a long one is looked at seldom.
                self._look_again(min(0.1 + left / 100, 2 + left / 10_000))
        while not self.batch["finished"]:
            self._look_again(0.5)

    def results(self, files: Sequence[Path], named: Sequence[Path] = ()) -> list[Result]:
        """A row for each file, or each file in a ZIP. As in `score`, a system file has one only if named."""
        lines = defaultdict(list)
        for line in self._all("receipt", "lines"):
            lines[(line["key"] or "").split("/")[0]].append(line)
        wanted = set(map(shown, named))
        return [
            _result(line)
            for key in range(len(files))
            for line in lines[str(key)]
            if (line["kind"] == "file" or line["status"] == "refused")
            and (line["file"] in wanted or not is_clutter(line["file"]))
        ]

    def summary(self) -> str:
        counts = ", ".join(f"{self.batch[status]} {status}" for status in STATUSES if self.batch[status])
        sentences = [f"{self.batch['received']} received: {counts}."]
        tally = Counter("Rows of the manifest with no file" for _ in self._all("missing", "missing"))
        if self.batch["finished"]:
            tally.update(TO_DO_AGAIN[eye["export_again"]] for eye in self._all("retakes", "retakes"))
        sentences += [f"{called}: {count}." for called, count in tally.items()]
        return " ".join([*sentences, f"The receipt is at {self.client.url}/{self.path}"])

    def _look_again(self, after_seconds: float) -> int:
        time.sleep(after_seconds)
        self.batch = self.client.call("GET", self.path)
        return int(self.batch["received"])

    def _all(self, listed: str, field: str) -> Iterator[Any]:
        after = 0
        while after is not None:
            page = self.client.call("GET", f"{self.path}/{listed}", params={"after": after, "limit": 500})
            yield from page[field]
            after = page["next"]

    def _send_list(self, action: str, key: str, path: Path) -> None:
        with self._or_cancel(shown(path)), path.open("rb") as file:
            line = self._post(action, key, path, file)
        print(f"{line['file']}: {line['reason']}", file=sys.stderr)

    @contextmanager
    def _or_cancel(self, about: str) -> Iterator[None]:
        try:
            yield
        except (OSError, Problem) as error:
            with suppress(Problem):
                self.client.call("POST", f"{self.path}/cancel")
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            raise Problem(f"{about}: {cause} No photograph was sent.") from None

    def _send_together(self, files: list[Keyed]) -> list[Keyed]:
        parcel, room = [], BYTES_IN_PARCEL
        for key, path in files:
            data = _read_if_small(path, room)
            if data is None:
                self._send_file(key, path)
            else:
                parcel.append((ParcelFile(file=shown(path), size=len(data), key=key), data))
                room -= len(data)
        if parcel:
            # As a file, which goes in blocks. Bytes would have one timeout for all, too short on a slow line.
            self.client.call("POST", f"{self.path}/parcel", data=io.BytesIO(wrap(parcel)), headers=BYTES)
        return files

    def _send_file(self, key: str, path: Path) -> Any:
        try:
            file = path.open("rb")
        except OSError:
            return self._report_unsent(key, path, None)
        with file:
            size, archive = os.fstat(file.fileno()).st_size, is_archive(path.name)
            if size > self.batch["max_archive_bytes" if archive else "max_bytes"]:
                return self._report_unsent(key, path, size)
            return (
                self._send_archive(key, path, file, size) if archive else self._post("files", key, path, file)
            )

    def _send_archive(self, key: str, path: Path, file: IO[bytes], size: int) -> Any:
        """The server answers once it has taken every file in it, so the progress comes from the batch."""
        before, count = self._look_again(0), len(names_in(path))
        pool = ThreadPoolExecutor(1)
        answer = pool.submit(self._post, "files", key, path, file, slow=True)
        pool.shutdown(wait=False)
        _follow(answer, "Sending a ZIP, in MB", size // 10**6, lambda: file.tell() // 10**6)
        _follow(answer, "Unpacking", count, lambda: self._look_again(0) - before)
        return answer.result()

    def _post(self, action: str, key: str, path: Path, file: IO[bytes], slow: bool = False) -> Any:
        headers = BYTES | {"File-Name": quote(shown(path)), "Idempotency-Key": key}
        return self.client.call("POST", f"{self.path}/{action}", slow=slow, data=file, headers=headers)

    def _report_unsent(self, key: str, path: Path, size: int | None) -> Any:
        unsent = {"file": shown(path), "size": size}
        return self.client.call("POST", f"{self.path}/unsent", json=unsent, headers={"Idempotency-Key": key})


def names_in(path: Path) -> list[str]:
    """As they will be on the receipt."""
    if is_archive(path.name):
        with suppress(OSError, Refused), path.open("rb") as file:
            return [f"{shown(path)}/{member.filename}" for member in Archive(file).members]
    return [shown(path)]


def _in_parcels(files: Sequence[Keyed]) -> Iterator[list[Keyed]]:
    parcel: list[Keyed] = []
    room = BYTES_IN_PARCEL
    for key, path in files:
        size = 0
        with suppress(OSError):
            size = path.stat().st_size
        if parcel and (size > room or len(parcel) == MAX_FILES_IN_PARCEL):
            yield parcel
            parcel, room = [], BYTES_IN_PARCEL
        parcel.append((key, path))
        room -= size
    yield parcel


def _read_if_small(path: Path, room: int) -> bytes | None:
    with suppress(OSError):
        if path.stat().st_size <= room:
            return path.read_bytes()
    return None


def _follow(answer: Future[Any], doing: str, total: int, look: Callable[[], int]) -> None:
    done = 0
    for step in counting(range(total), doing):
        while done <= step and not wait([answer], timeout=1).done:
            done = look()


def _result(line: dict[str, Any]) -> Result:
    """The CSV has no `skipped`: such a file is not a picture that we can read."""
    if photograph := line["photograph"]:
        known = {key: value for key, value in photograph.items() if key in Result.model_fields}
        return Result(file=line["file"], **known)
    return Result(file=line["file"], status="held" if line["waits"] else "refused", reason=line["reason"])
