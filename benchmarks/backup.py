"""Times backup and restore on both stacks: `python -m benchmarks.backup FOLDER_OF_JPEGS`.

The rows are a simulated programme's. Some of its photographs get copies of the JPEGs as their objects.
It also times what is polled: /readyz, /metrics and the workers' page.
"""

import argparse
import hashlib
import io
import itertools
import os
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from rimscreen.accounts.tables import Site
from rimscreen.backups.folder import BackupFolder
from rimscreen.backups.threads import in_threads
from rimscreen.core.keys import original_key
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Photograph
from tests.service.clinic import Clinic
from tests.service.family import megabytes
from tests.service.servers import Installation, Services
from tests.service.simulation import simulate

TOKEN = "a-token-for-metrics"


def timed(what: str, settings: dict, folder: Path, command: str, writer: Programme | None = None) -> None:
    """Meanwhile the writer commits a change every tenth of a second."""
    with Installation(settings, folder.parent) as installation:
        start, peak, longest = time.perf_counter(), 0, 0.0
        process = installation.start(command, folder)
        for number in itertools.count():
            if process.poll() is not None:
                break
            with suppress(OSError, IndexError):
                peak = megabytes(process.pid, peak=True)
            if writer:
                asked = time.perf_counter()
                with writer.database.write() as db:
                    db.execute(sa.update(Site).filter_by(id=2).values(name=f"site-{number}"))
                longest = max(longest, time.perf_counter() - asked)
            time.sleep(0.1)
        assert process.returncode == 0, installation.log.read_text()
    wait = f", a writer's longest wait {longest:.2f} s" if writer else ""
    print(f"{what:44}{time.perf_counter() - start:6.1f} s, {peak} MB{wait}", flush=True)


def add_objects(programme: Programme, originals: list[Path], count: int) -> None:
    def put(number: int) -> dict:
        data = originals[number % len(originals)].read_bytes() + b"%d" % number
        sha256 = hashlib.sha256(data).hexdigest()
        programme.objects.put(original_key(sha256), io.BytesIO(data))
        return {"id": number + 1, "sha256": sha256, "size": len(data), "erased": False}

    photographs = list(in_threads(put, range(count)))
    with programme.database.write() as db:
        db.execute(sa.update(Photograph), photographs)


def time_polling(stack: str, programme: Programme) -> None:
    clinic = Clinic(programme, None)
    browser = clinic.user("admin", name=f"operator-{stack}").browser
    for path in ("/readyz", "/metrics", "/workers"):
        seconds = []
        for _ in range(9):
            start = time.perf_counter()
            assert browser.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
            seconds.append(time.perf_counter() - start)
        print(f"{f'{stack}: {path}':44}{statistics.median(seconds) * 1000:6.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", type=int, default=25_000)
    parser.add_argument("--objects", type=int, default=5000)
    arguments = parser.parse_args()
    originals = sorted(arguments.folder.glob("*.jpg"))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    with Services() as services, tempfile.TemporaryDirectory() as name:
        work = Path(name)
        first = {"data": work / "first", "metrics_token": TOKEN}
        scale = first | services.start().new_installation()
        programme = Programme(Settings(**first))
        programme.prepare()
        simulate(programme.database, studies=arguments.studies)
        with programme.database.write() as db:
            count = db.connection().execute(sa.update(Photograph).values(erased=True)).rowcount  # no object
            db.execute(sa.update(Line).values(held=None))
        size = (work / "first" / "rimscreen.sqlite").stat().st_size
        print(f"{count:,} photographs, in {size / 10**6:,.0f} MB of SQLite")
        time_polling("embedded", programme)

        timed("embedded: backup, rows alone", first, work / "one", "backup", programme)
        add_objects(programme, originals, arguments.objects)
        timed("embedded: backup", first, work / "one", "backup", programme)
        timed("embedded: backup again", first, work / "one", "backup", programme)
        manifest = BackupFolder(work / "one").manifest()
        print(f"{sum(manifest.rows.values()):,} rows, and {manifest.bytes / 10**6:,.0f} MB of objects")

        timed("scale: restore", scale, work / "one", "restore")
        programme = Programme(Settings(**scale))
        time_polling("scale", programme)
        start = time.perf_counter()
        listed = sum(1 for _ in programme.objects.keys(""))
        print(f"{'scale: objects listed':44}{listed / (time.perf_counter() - start):6.0f} a second")
        timed("scale: backup", scale, work / "two", "backup", programme)
        timed("scale: backup again", scale, work / "two", "backup", programme)
        timed("embedded: restore", {"data": work / "second"}, work / "two", "restore")


if __name__ == "__main__":
    main()
