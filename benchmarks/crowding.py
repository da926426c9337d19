"""Times a grader's calls while others crowd the server: `python -m benchmarks.crowding FOLDER_OF_JPEGS`.

It starts its own servers on loopback as the tests do, so run `bin/test` once first.
"""

import argparse
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import requests

from benchmarks.service import distinct_copies, installed, read_arguments
from benchmarks.workstation import summary
from tests.service.servers import PATIENCE, Installation

PAUSE = 0.3  # seconds between studies; a person takes far longer
LONGEST_UPLOAD = 600  # seconds
SLOW_LINE = 4096  # bytes a second
PASSED = {"eyes": {"R": {"grade": "no_refer"}, "L": {"grade": "no_refer"}}}


def export(installation: Installation, copies: Iterator[Path], name: str, count: int) -> Path:
    """A folder of photographs, two to a patient, with its manifest."""
    folder = installation.folder / name
    folder.mkdir()
    rows = ["file,patient_id,eye,date"]
    for number, copy in enumerate(itertools.islice(copies, count)):
        copy.rename(folder / copy.name)
        rows.append(f"{copy.name},{name}-{number // 2},{'RL'[number % 2]},2024-03-01")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


class Graders:
    """Each has a turn at the same studies, so that a few studies last for the whole run."""

    def __init__(self, installation: Installation) -> None:
        self.api = f"{installation.url}/api/v1"
        self.sessions = []
        for name in ("first", "second"):
            installation.run("user", "add", name, "--role", "grader")
            session = requests.Session()
            session.headers["Authorization"] = f"Bearer {installation.run('token', name).stdout.strip()}"
            self.sessions.append(session)
        self.turns = itertools.cycle(self.sessions)

    def work(self, goes_on: Callable[[], bool]) -> list[float]:
        """The milliseconds of each call: take a study, read it and grade it."""
        waits: list[float] = []

        def call(method: str, path: str, body: object = None) -> requests.Response:
            start = time.perf_counter()
            answer = session.request(method, f"{self.api}/{path}", json=body, timeout=PATIENCE)
            waits.append(1000 * (time.perf_counter() - start))
            assert answer.ok, answer.text
            return answer

        while goes_on():
            session = next(self.turns)
            taken = call("POST", "reviews/next")
            assert taken.status_code == 200, "No study is left to grade. Give more --studies."
            call("GET", f"studies/{taken.json()['study_id']}")
            call("POST", f"reviews/{taken.json()['id']}/grade", PASSED)
            time.sleep(PAUSE)
        return waits


@contextmanager
def slow_clients(installation: Installation, count: int) -> Iterator[None]:
    """Uploads of 8 MB. Half of them trickle and half have stalled; a tenth as many never say a word."""
    token = installation.environment["RIMSCREEN_TOKEN"]
    opened = requests.post(
        f"{installation.url}/api/v1/batches", json={}, headers={"Authorization": f"Bearer {token}"}
    )
    head = (
        f"POST /api/v1/batches/{opened.json()['id']}/files HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {token}\r\nFile-Name: slow.jpg\r\nContent-Length: 8000000\r\n\r\n"
    )
    done = threading.Event()

    def trickle() -> None:
        while not done.wait(0.25):
            for client in clients[: count // 2]:
                client.sendall(bytes(SLOW_LINE // 4))

    with ExitStack() as stack:
        address = ("127.0.0.1", installation.port)
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(count + count // 10)]
        for client in clients[:count]:
            client.sendall(head.encode() + bytes(SLOW_LINE))
        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def for_seconds(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def measure(stack: str, originals: list[Path], arguments: argparse.Namespace) -> None:
    def say(what: str, waits: list[float]) -> None:
        figures = f"{len(waits)} calls: {summary(waits)} (load {os.getloadavg()[0]:.1f})"
        print(f"{stack:10}{what:42}{figures}", flush=True)

    with installed(stack) as (installation, _):
        copies = distinct_copies(originals, installation.folder)
        installation.serve("serve")
        installation.run("upload", export(installation, copies, "waiting", 2 * arguments.studies), "--wait")
        graders = Graders(installation)
        say("with nobody else", graders.work(for_seconds(arguments.seconds)))
        with slow_clients(installation, arguments.clients):
            say(
                f"with {arguments.clients} slow or stalled uploads",
                graders.work(for_seconds(arguments.seconds)),
            )

        folder, start = export(installation, copies, "large", arguments.count), time.perf_counter()
        upload = installation.start("upload", folder)
        in_time = for_seconds(LONGEST_UPLOAD)
        waits = graders.work(lambda: upload.poll() is None and in_time())
        assert upload.poll() == 0, installation.log.read_text()
        say(f"during an upload of {arguments.count:,}, in {time.perf_counter() - start:.0f} s", waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=3000, help="photographs in the large upload")
    parser.add_argument("--clients", type=int, default=100, help="slow or stalled uploads")
    parser.add_argument("--seconds", type=int, default=15, help="of grading, alone and beside those")
    parser.add_argument("--studies", type=int, default=250, help="that wait to be graded")
    arguments, originals, stacks = read_arguments(parser)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    for stack in stacks:
        measure(stack, originals, arguments)


if __name__ == "__main__":
    main()
