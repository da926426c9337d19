"""Times the service from outside, on both stacks: `python -m benchmarks.service FOLDER_OF_JPEGS`.

It starts its own servers as the tests do, so run `bin/test` once first.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rimscreen.intake.sender import Sender
from rimscreen.settings import Settings
from tests.service.servers import Installation, Services


def distinct_copies(originals: list[Path], folder: Path) -> Iterator[Path]:
    """Decoders ignore bytes after a JPEG's end, but with them the file is no duplicate."""
    for number, original in enumerate(itertools.cycle(originals)):
        copy = folder / f"{number}.jpg"
        copy.write_bytes(original.read_bytes() + b"%d" % number)
        yield copy


def seconds_to_results(installation: Installation, files: list[Path]) -> float:
    environment = installation.environment
    settings = Settings(url=environment["RIMSCREEN_URL"], token=environment["RIMSCREEN_TOKEN"])
    start = time.perf_counter()
    sender = Sender(settings)
    sender.send(files)
    sender.wait()
    assert {result.status for result in sender.results(files)} <= {"scored", "ungradable"}
    return time.perf_counter() - start


def measure(urls: dict[str, str], originals: list[Path], count: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copies = distinct_copies(originals, folder)

        def take(number: int) -> list[Path]:
            return list(itertools.islice(copies, number))

        with Installation({"data": folder / "data"} | urls, folder) as installation:
            installation.act_as("admin")
            server = installation.serve("serve")
            seconds_to_results(installation, take(20))  # each worker loads its model
            singles = [seconds_to_results(installation, take(1)) for _ in originals]
            batch = take(count)
            served = seconds_to_results(installation, batch)
            server.terminate()
            server.wait()

            start = time.perf_counter()
            installation.run("score", *batch)
            scored = time.perf_counter() - start
    return {
        "one photograph, median": f"{statistics.median(singles):.2f} s",
        "one photograph, slowest": f"{max(singles):.2f} s",
        "a batch, to results": f"{count / served:.1f} a second",
        "the same files with score": f"{count / scored:.1f} a second",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200, help="photographs in the batch")
    arguments = parser.parse_args()
    originals = sorted(arguments.folder.glob("*.jpg"))
    if not originals:
        parser.error(f"{arguments.folder} holds no .jpg file")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    with Services() as services:
        for stack, urls in (("embedded", {}), ("scale", services.start().new_installation())):
            for what, figure in measure(urls, originals, arguments.count).items():
                print(f"{stack:10}{what:28}{figure}", flush=True)


if __name__ == "__main__":
    main()
