"""Real `rimscreen` processes, held in the middle of a batch so that a fault strikes at a known moment."""

import csv
import io
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import requests

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.core.jobs import UNFINISHED
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.studies import Study
from tests.needs import lacking
from tests.service.family import family
from tests.service.photographs import fundus
from tests.service.servers import PATIENCE, eventually

NAME = "Quill"  # in every file's name and bytes, and every patient's id


class Drill:
    def __init__(self, installation, clinic, admin):
        self.installation, self.clinic, self.admin = installation, clinic, admin
        self.folder, self.made = installation.folder, 0
        paths = [
            str(Path(__file__).with_name("mishaps")),
            *os.environ.get("PYTHONPATH", "").split(os.pathsep),
        ]
        installation.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        installation.environment["RIMSCREEN_TOKEN"] = admin.token

    def photographs(self, count, middle=""):
        """The one in the middle ends with a word from `mishaps/sitecustomize.py`."""
        numbers = range(self.made, self.made + count)
        self.made += count
        words = dict.fromkeys(numbers, "") | {numbers[count // 2]: middle}
        return {f"{NAME}{n}.jpg": fundus(number=n) + (NAME + word).encode() for n, word in words.items()}

    def queue(self, count, middle=""):
        return self.admin.upload(
            self.photographs(count, middle), pattern="{patient}", visit_date="2024-03-01"
        )

    def start_upload(self, count, middle=""):
        export = self.folder / f"export-{self.made}"
        export.mkdir()
        for name, data in self.photographs(count, middle).items():
            (export / name).write_bytes(data)
        arguments = ["upload", export, "--pattern", "{patient}", "--date", "2024-03-01", "--wait"]
        return self.installation.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def statuses(self, upload):
        results, messages = upload.communicate(timeout=3 * PATIENCE)
        assert upload.returncode == 0, messages
        return [row["status"] for row in csv.DictReader(io.StringIO(results))]

    def send(self, batch_id, data, name=f"{NAME}.jpg", url=None):
        headers = {"Authorization": f"Bearer {self.admin.token}", "File-Name": quote(name)}
        path = f"{url or self.installation.url}/api/v1/batches/{batch_id}/files"
        return requests.post(path, data, headers=headers, timeout=PATIENCE)

    def reached(self, word):
        """The id of the next process to come to a file that ends with the word."""
        sign, *_ = eventually(lambda: list(self.folder.glob(f"{word}-*")))
        sign.unlink()
        return int(sign.name.split("-")[1])

    def open_gate(self, word):
        (self.folder / f"{word}.open").touch()

    def shut_gate(self, word):
        (self.folder / f"{word}.open").unlink()

    def skip_the_lease(self):
        """Rather than wait half a minute for it to run out."""
        self.clinic.set(AnalysisJob, leased_until=now())

    def logged(self, words):
        return eventually(lambda: words in self.installation.log.read_text())

    def check(self, failed=0):
        """Each acknowledged photograph ends with one analysis or a reason, and the log names nobody."""
        rows = self.clinic.rows
        eventually(lambda: not [job for job in rows(AnalysisJob) if job.state in UNFINISHED])
        reasons = {job.photograph_id: job.reason for job in rows(AnalysisJob, state="failed")}
        analysed = [analysis.photograph_id for analysis in rows(Analysis)]
        assert (len(reasons), all(reasons.values())) == (failed, True)
        assert sorted([*analysed, *reasons]) == [job.photograph_id for job in rows(AnalysisJob)]
        assert len(rows(AnalysisJob)) == self.made
        assert len(rows(Event, kind="photograph_analysed")) == len(analysed)
        eventually(lambda: {(study.state, study.round_number) for study in rows(Study)} == {("ready", 1)})
        assert NAME not in self.installation.log.read_text()


def kill_family(pid):
    for member in family(pid):
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)


@contextmanager
def paused(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=False).returncode:
        lacking("Only root can mount a small disk to fill")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    assert disk.is_mount()
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1 << 20))
    try:
        yield
    finally:
        filler.unlink()
