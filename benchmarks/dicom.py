"""Four `storescu` at once, to Rimscreen and to Orthanc: `python -m benchmarks.dicom CAMERA_FILE.dcm`.

No worker runs, so the figures are of storing alone. Each copy of the file has its own UID, and each two their
own patient. It starts its own servers as the tests do, so run `bin/test` once first. CPU time is read from
/proc, so it needs Linux. That figure holds on a loaded machine, as the rate does not.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pydicom
from pydicom.uid import generate_uid

from benchmarks.service import installed
from tests.service.family import cpu_seconds
from tests.service.orthanc import Orthanc
from tests.service.sending import NO_DELAY, SYNTAXES, tool
from tests.service.servers import eventually, free_port

TITLES = [f"CAMERA{number}" for number in range(4)]
TO_WARM_UP = 10  # files from each sender
LARGEST_PDU = 131072  # that DCMTK allows


def write_copies(original: Path, folder: Path, count: int) -> list[list[Path]]:
    """A list for each sender."""
    dataset, queues = pydicom.dcmread(original), [list[Path]() for _ in TITLES]
    for number in range(count + TO_WARM_UP * len(TITLES)):
        if number % 2 == 0:
            dataset.PatientID, dataset.StudyInstanceUID = f"P{number // 2}", generate_uid()
        dataset.SeriesInstanceUID, dataset.SOPInstanceUID = generate_uid(), generate_uid()
        dataset.Laterality = dataset.ImageLaterality = "RL"[number % 2]
        dataset.save_as(path := folder / f"{number}.dcm", enforce_file_format=True)
        queues[number // 2 % len(TITLES)].append(path)
    return queues


def send(queues: Sequence[list[Path]], called: str, port: int, environment: dict[str, str]) -> None:
    _, syntax = SYNTAXES[pydicom.dcmread(queues[0][0]).file_meta.TransferSyntaxUID]
    command = [str(tool("storescu")), "-R", syntax, "--max-send-pdu", str(LARGEST_PDU), "-aec", called]
    senders = [
        subprocess.Popen([*command, "-aet", title, "127.0.0.1", str(port), *queue], env=environment)
        for title, queue in zip(TITLES, queues, strict=True)
    ]
    assert {sender.wait() for sender in senders} == {0}


def measure(
    name: str, queues: list[list[Path]], called: str, port: int, pids: list[int], environment: dict[str, str]
) -> None:
    send([queue[:TO_WARM_UP] for queue in queues], called, port, environment)
    timed = [queue[TO_WARM_UP:] for queue in queues]
    os.sync()
    cpu, start = sum(map(cpu_seconds, pids)), time.perf_counter()
    send(timed, called, port, environment)
    seconds, cpu, count = time.perf_counter() - start, sum(map(cpu_seconds, pids)) - cpu, sum(map(len, timed))
    figures = f"{count / seconds:.0f} files a second, {1000 * cpu / count:.1f} ms of CPU each"
    print(f"{name:22}{figures} (load {os.getloadavg()[0]:.1f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="files, from all senders together")
    parser.add_argument(
        "--to", choices=["embedded", "scale", "orthanc"], action="append", help="all by default"
    )
    parser.add_argument("--nagle", action="store_true", help="leave it on in the senders, as DCMTK does")
    arguments = parser.parse_args()
    environment = NO_DELAY | {"TCP_NODELAY": "0" if arguments.nagle else "1"}
    print(f"{os.cpu_count()} cores, {arguments.count} files of {arguments.file.stat().st_size / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as folder:
        queues = write_copies(arguments.file, Path(folder), arguments.count)
        total = sum(map(len, queues))
        for receiver in arguments.to or ["embedded", "scale", "orthanc"]:
            if receiver == "orthanc":
                with Orthanc(
                    Path(folder, "orthanc"), callers=TITLES, MaximumPduLength=LARGEST_PDU
                ) as archive:
                    pids = [archive.process.pid]
                    measure("Orthanc", queues, archive.ae_title, archive.dicom_port, pids, environment)
                    assert archive.call("GET", "statistics")["CountInstances"] == total
                continue
            with installed(receiver) as (installation, servers):
                for title in TITLES:
                    installation.run("source", "add", title)
                listener = installation.start("dicom", "--port", port := free_port())
                eventually(lambda: not installation.run("health", "--dicom", check=False).returncode)
                pids = [listener.pid, *servers.values()]
                measure(f"Rimscreen, {receiver}", queues, "RIMSCREEN", port, pids, environment)
                installation.serve("web", "--processes", 1)
                batches = installation.get("batches?limit=1000")["batches"]
                assert sum(batch["accepted"] for batch in batches) == total


if __name__ == "__main__":
    main()
