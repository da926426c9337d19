"""Times the service from outside, on both stacks: `python -m benchmarks.service FOLDER_OF_JPEGS`.

It starts its own servers as the tests do, so run `bin/test` once first. CPU time is read from /proc, so it
needs Linux. That figure holds on a loaded machine, as the others do not.
"""

import argparse
import itertools
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rimscreen.commands.sender import Sender
from rimscreen.core.settings import Settings
from tests.service.family import cpu_seconds, part
from tests.service.servers import Installation, Services


def distinct_copies(originals: list[Path], folder: Path) -> Iterator[Path]:
    """Decoders ignore bytes after a JPEG's end, but with them the file is no duplicate."""
    for number, original in enumerate(itertools.cycle(originals)):
        copy = folder / f"{number}.jpg"
        copy.write_bytes(original.read_bytes() + b"%d" % number)
        yield copy


def read_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[Path], list[str]]:
    """The arguments, the JPEGs and the stacks."""
    parser.add_argument("--stack", choices=["embedded", "scale"], help="both by default")
    arguments = parser.parse_intermixed_args()
    originals = sorted(arguments.folder.glob("*.jpg"))
    if not originals:
        parser.error(f"{arguments.folder} holds no .jpg file")
    return arguments, originals, [arguments.stack] if arguments.stack else ["embedded", "scale"]


@contextmanager
def installed(stack: str) -> Iterator[tuple[Installation, dict[str, int]]]:
    """An empty installation, and the process ids of its servers."""
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        urls, servers = {}, {}
        if stack == "scale":
            services = running.enter_context(Services()).start()
            urls = services.new_installation()
            servers = {name: getattr(services, name).process.pid for name in ("postgres", "redis", "minio")}
        installation = running.enter_context(Installation({"data": folder / "data"} | urls, folder))
        installation.act_as("admin")
        yield installation, servers


def seconds_to_results(installation: Installation, files: list[Path]) -> float:
    environment = installation.environment
    settings = Settings(url=environment["RIMSCREEN_URL"], token=environment["RIMSCREEN_TOKEN"])
    start = time.perf_counter()
    sender = Sender(settings)
    sender.send(files)
    sender.wait()
    assert {result.status for result in sender.results(files)} <= {"scored", "ungradable"}
    return time.perf_counter() - start


def cpu_by_process(serve: int, servers: dict[str, int]) -> dict[str, float]:
    parts = {"web": part(serve, "rimscreen.web"), "workers": part(serve, "rimscreen_workers")}
    used = {name: cpu_seconds(pid) for name, pid in (parts | servers).items()}
    sweeper = cpu_seconds(serve) - used["web"] - used["workers"]
    return {"sender": time.process_time(), "sweeper": sweeper} | used


def cpu_of_ended_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(stack: str, originals: list[Path], count: int) -> dict[str, str]:
    with installed(stack) as (installation, servers):
        copies = distinct_copies(originals, installation.folder)

        def take(number: int) -> list[Path]:
            return list(itertools.islice(copies, number))

        serve = installation.serve("serve")
        seconds_to_results(installation, take(40))  # each worker loads its model
        singles = [seconds_to_results(installation, take(1)) for _ in originals]
        batch = take(count)
        before = cpu_by_process(serve.pid, servers)
        served = seconds_to_results(installation, batch)
        cpu = {name: used - before[name] for name, used in cpu_by_process(serve.pid, servers).items()}
        serve.terminate()
        serve.wait()

        start, cpu_before = time.perf_counter(), cpu_of_ended_children()
        installation.run("score", *batch)
        scored, score_cpu = time.perf_counter() - start, cpu_of_ended_children() - cpu_before
    cpu |= {"all of these": sum(cpu.values()), "score": score_cpu}
    return {
        "one photograph, median": f"{statistics.median(singles):.2f} s",
        "one photograph, slowest": f"{max(singles):.2f} s",
        "a batch, to results": f"{count / served:.1f} a second",
        "the same files with score": f"{count / scored:.1f} a second",
        **{f"CPU a photograph, {name}": f"{1000 * used / count:.1f} ms" for name, used in cpu.items()},
        "share of score's throughput": f"{scored / served:.0%}; by CPU {score_cpu / cpu['all of these']:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="photographs in the batch")
    arguments, originals, stacks = read_arguments(parser)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    for stack in stacks:
        for what, figure in measure(stack, originals, arguments.count).items():
            print(f"{stack:10}{what:34}{figure}", flush=True)


if __name__ == "__main__":
    main()
