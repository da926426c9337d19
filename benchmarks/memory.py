"""A worker's memory over many photographs, then huge ones: `python -m benchmarks.memory FOLDER_OF_JPEGS`.

It starts its own servers as the tests do, so run `bin/test` once first. Memory is read from /proc, so it
needs Linux.
"""

import argparse
import itertools
from pathlib import Path

from PIL import Image

from benchmarks.service import distinct_copies, installed, read_arguments, seconds_to_results
from tests.service.family import children, megabytes, part

HUGE = [(24, "jpg"), (120, "jpg"), (12, "png"), (24, "tif"), (80, "tif")]  # megapixels
STEPS = 10


def measure(stack: str, originals: list[Path], count: int) -> None:
    with installed(stack) as (installation, _):
        pool = part(installation.serve("serve", "--jobs", 1).pid, "rimscreen_workers")
        copies = distinct_copies(originals, installation.folder)

        def analyse(what: str, files: list[Path]) -> int:
            seconds = seconds_to_results(installation, files)
            for file in files:
                file.unlink()
            (worker,) = children(pool)
            memory = f"peak {megabytes(worker, peak=True)} MB, then {megabytes(worker)} MB"
            print(f"{stack:10}{what:24}{memory} ({seconds:.1f} s)", flush=True)
            Path(f"/proc/{worker}/clear_refs").write_text("5")  # so that each line has its own peak
            return worker

        workers = set()
        for step in range(1, STEPS + 1):
            files = list(itertools.islice(copies, count // STEPS))
            workers.add(analyse(f"to {step * len(files)} photographs", files))
        for megapixels, kind in HUGE:
            height = int((megapixels * 1e6 / 1.5) ** 0.5)
            path = installation.folder / f"huge.{kind}"
            Image.open(originals[0]).resize((height * 3 // 2, height), Image.Resampling.BILINEAR).save(path)
            workers.add(analyse(f"a {megapixels}-megapixel {kind}", [path]))
        assert len(workers) == 1, "The worker was replaced, so these are not one process's figures"
        print(f"{stack:10}{'its parent':24}{megabytes(pool)} MB, much of it shared")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    arguments, originals, stacks = read_arguments(parser)
    for stack in stacks:
        measure(stack, originals, arguments.count)


if __name__ == "__main__":
    main()
