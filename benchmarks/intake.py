"""Large uploads from outside, with exact receipts: `python -m benchmarks.intake FOLDER_OF_JPEGS [PART...]`.

No worker runs, so the figures are of intake alone. It starts its own servers as the tests do, so run
`bin/test` once first. Memory is read from /proc, so it needs Linux.
"""

import argparse
import http.client
import itertools
import os
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
from playwright.sync_api import sync_playwright

from benchmarks.service import distinct_copies, installed, read_arguments
from rimscreen.intake.limits import MAX_ARCHIVE_BYTES, MAX_FILES
from rimscreen_models.limits import MAX_BYTES
from tests.needs import program
from tests.service.family import family, megabytes
from tests.service.servers import Installation

COUNTS = ("received", "accepted", "duplicate", "refused", "held", "skipped")
AN_HOUR = 3600


class Run:
    def __init__(self, stack: str, installation: Installation, copies: Iterator[Path]) -> None:
        self.stack, self.installation, self.copies = stack, installation, copies
        self.server = installation.serve("web", "--processes", 1)
        self.headers = {"Authorization": f"Bearer {installation.environment['RIMSCREEN_TOKEN']}"}

    def say(self, what: str, figure: str) -> None:
        print(f"{self.stack:10}{what:40}{figure} (load {os.getloadavg()[0]:.1f})", flush=True)

    def peak_megabytes(self) -> int:
        """Of the process that serves requests, which is the child of `web`."""
        return megabytes(family(self.server.pid)[1], peak=True)

    @contextmanager
    def export(self, count: int) -> Iterator[Path]:
        """A folder of photographs, two to a patient, with its manifest."""
        with tempfile.TemporaryDirectory(dir=self.installation.folder) as name:
            rows = ["file,patient_id,eye,date"]
            for number, copy in enumerate(itertools.islice(self.copies, count)):
                copy.rename(Path(name, copy.name))
                rows.append(f"{copy.name},{Path(name).name}-{number // 2},{'RL'[number % 2]},2024-03-01")
            Path(name, "manifest.csv").write_text("\n".join(rows))
            yield Path(name)

    @contextmanager
    def receipt(self, what: str, count: int, status: str, skipped: int = 1) -> Iterator[None]:
        """Times an upload, and checks that its receipt is exact and that a duplicate adds nothing."""
        before, start = self.installation.get("reports/programme"), time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        (batch,) = self.installation.get("batches?limit=1")["batches"]
        right = dict.fromkeys(COUNTS, 0) | {"received": count + skipped, status: count, "skipped": skipped}
        assert {name: batch[name] for name in COUNTS} == right, batch
        url = f"{self.installation.url}/api/v1/batches/{batch['id']}/receipt.csv"
        assert len(requests.get(url, headers=self.headers).text.splitlines()) == 1 + count + skipped
        after, added = self.installation.get("reports/programme"), count * (status == "accepted")
        assert after["photographs"] == before["photographs"] + added
        assert after["studies"] == before["studies"] + (added + 1) // 2
        self.say(what, f"{count / seconds:.0f} a second, web at most {self.peak_megabytes()} MB")

    def upload(self, path: Path) -> None:
        command = [self.installation.command, "upload", path]
        subprocess.run(command, env=self.installation.environment, check=True, stderr=subprocess.DEVNULL)

    def cli(self, count: int = 5000) -> None:
        with self.export(count) as folder:
            for status in ("accepted", "duplicate"):
                with self.receipt(f"{count} from the command, {status}", count, status):
                    self.upload(folder)

    def browser(self, count: int = 1500) -> None:
        with self.export(count) as folder, sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
            page.goto(self.installation.first_run_link())
            page.get_by_label("Name").fill("benchmark")
            page.get_by_label("Password").fill("a long password")
            page.get_by_role("button", name="Create account").click()
            page.wait_for_url("**/upload")
            for status in ("accepted", "duplicate"):
                page.goto(f"{self.installation.url}/upload")
                with self.receipt(f"{count} from Chromium, {status}", count, status):
                    page.locator("#folder").set_input_files(folder, timeout=AN_HOUR * 1000)
                    page.locator("#trouble:visible, .receipt").wait_for(timeout=AN_HOUR * 1000)
                    assert "/batches/" in page.url, page.locator("#trouble").inner_text()

    def zip(self, size: int = 2 * 10**9) -> None:
        path, count = self.installation.folder / "export.zip", 0
        with zipfile.ZipFile(path, "w") as archive:
            while path.stat().st_size < size:
                with self.export(500) as folder:
                    for file in folder.iterdir():
                        archive.write(file, f"{folder.name}/{file.name}")
                count += 500
        what = f"a ZIP of {path.stat().st_size / 10**9:.1f} GB, {count} photographs"
        with self.receipt(what, count, "accepted", skipped=1 + count // 500):
            self.upload(path)
        path.unlink()

    def limits(self) -> None:
        path = self.installation.folder / "many.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for number in range(MAX_FILES + 1):
                archive.writestr(str(number), b"")
        rows = b"".join(b"%d.jpg,%d,R,2024-03-01\n" % (number, number) for number in range(MAX_FILES + 1))
        for what, name, body, size in [
            ("a picture's bytes", "a.tif", b"", MAX_BYTES + 1),
            ("a picture's pixels", "a.bmp", _bitmap_header(20_000), None),
            ("a ZIP's bytes", "a.zip", b"", MAX_ARCHIVE_BYTES + 1),
            ("a ZIP's entries", "a.zip", path.read_bytes(), None),
            ("a manifest's rows", "manifest.csv", b"file,patient_id,eye,date\n" + rows, None),
        ]:
            batch = requests.post(f"{self.installation.url}/api/v1/batches", json={}, headers=self.headers)
            headers = self.headers | {"File-Name": name, "Content-Length": str(size or len(body))}
            connection = http.client.HTTPConnection(self.installation.url.removeprefix("http://"))
            start = time.perf_counter()
            connection.request("POST", f"/api/v1/batches/{batch.json()['id']}/files", body, headers)
            assert b"limit" in connection.getresponse().read()
            seconds = time.perf_counter() - start
            connection.close()
            self.say(f"refusing {what}", f"{seconds:.2f} s, web at most {self.peak_megabytes()} MB")


def _bitmap_header(side: int) -> bytes:
    sizes = (54, 40, side, side, 1 + (24 << 16))
    return b"BM" + bytes(8) + b"".join(size.to_bytes(4, "little") for size in sizes) + bytes(24)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["limits", "cli", "browser", "zip"])
    arguments, originals, stacks = read_arguments(parser)
    for stack in stacks:
        with installed(stack) as (installation, _):
            run = Run(stack, installation, distinct_copies(originals, installation.folder))
            for part in arguments.parts:
                getattr(run, part)()


if __name__ == "__main__":
    main()
