"""One batch, from the sender's side of the API."""

import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rimscreen.client import Client
from rimscreen.settings import Settings
from rimscreen_models.progress import counting
from rimscreen_models.table import Result, shown

FILES_AT_ONCE = 3
SECONDS_OF_SILENCE = 60
STATUSES = ("accepted", "duplicate", "refused", "held", "skipped")


class Sender:
    def __init__(self, settings: Settings, site: str | None, patient: str | None, visit: date | None) -> None:
        self.client = Client(settings)
        new = {"site": site, "patient_id": patient, "visit_date": visit and visit.isoformat()}
        self.batch = self.client.call("POST", "batches", json=new)
        self.path = f"batches/{self.batch['id']}"
        self.client.ride_out_outages()

    def send(self, files: Sequence[Path]) -> list[int]:
        """Sends the files and closes the batch. Returns the id of each file's line."""
        with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
            try:
                lines = list(counting(pool.map(self._send_file, files), "Sending", len(files)))
            finally:
                pool.shutdown(cancel_futures=True)
        self.batch = self.client.call("POST", f"{self.path}/close")
        return [line["id"] for line in lines]

    def wait(self) -> None:
        pending = self.batch["pending"]
        for left in counting(range(pending - 1, -1, -1), "Analysing"):
            remark_at = time.monotonic() + SECONDS_OF_SILENCE
            while self.batch["pending"] > left:
                if time.monotonic() > remark_at:
                    print(f"Still waiting for {left + 1}. The workers are busy or stopped.", file=sys.stderr)
                    remark_at += SECONDS_OF_SILENCE
                time.sleep(min(0.1 + left / 100, 2))
                self.batch = self.client.call("GET", self.path)

    def results(self, line_ids: Sequence[int]) -> list[Result]:
        results = {}
        after = 0
        while after is not None:
            page = self.client.call("GET", f"{self.path}/receipt", params={"after": after, "limit": 500})
            results.update({line["id"]: _result(line) for line in page["lines"]})
            after = page["next"]
        return [results[line_id] for line_id in line_ids]

    def summary(self) -> str:
        counts = ", ".join(f"{self.batch[status]} {status}" for status in STATUSES if self.batch[status])
        return f"{self.batch['received']} received: {counts}. The receipt is at {self.client.url}/{self.path}"

    def _send_file(self, path: Path) -> Any:
        name = shown(path)
        try:
            file = path.open("rb")
        except OSError:
            return self._report_unsent(name, None)
        with file:
            if (size := os.fstat(file.fileno()).st_size) > self.batch["max_bytes"]:
                return self._report_unsent(name, size)
            headers = {"File-Name": quote(name), "Content-Type": "application/octet-stream"}
            return self.client.call("POST", f"{self.path}/files", data=file, headers=headers)

    def _report_unsent(self, name: str, size: int | None) -> Any:
        return self.client.call("POST", f"{self.path}/unsent", json={"file": name, "size": size})


def _result(line: dict[str, Any]) -> Result:
    """The CSV has no `skipped`: such a file is not a picture that we can read."""
    if line["photograph"]:
        known = {key: value for key, value in line["photograph"].items() if key in Result.model_fields}
        return Result(file=line["file"], **known)
    return Result(
        file=line["file"], status="held" if line["status"] == "held" else "refused", reason=line["reason"]
    )
