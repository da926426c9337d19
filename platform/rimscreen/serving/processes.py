"""Keeps child processes running for as long as their parent runs, and no longer."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from rimscreen.problems import Problem

SECONDS_BETWEEN_SWEEPS = 3
SECONDS_TO_STOP = 25

log = logging.getLogger(__name__)


class Child:
    """`python -m ARGUMENTS`, whose module calls `start_as_child`."""

    def __init__(self, name: str, arguments: Sequence[str], listener: socket.socket | None = None) -> None:
        self.name, self.arguments, self.listener = name, arguments, listener

    def start(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *self.arguments],
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            pass_fds=[self.listener.fileno()] if self.listener else [],
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops its children in order
        )

    def keep_running(self) -> None:
        status = self.process.poll()
        if status is None:
            return
        self.kill()
        # Killed from outside, it will start again. One that failed by itself would only fail again.
        if status > 0:
            raise Problem(f"The {self.name} process failed with status {status}.")
        log.warning("The %s process stopped. Starting it again.", self.name)
        self.start()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


def supervise(children: Sequence[Child], sweep: Callable[[], None]) -> None:
    """Runs until told to stop."""
    _log_to_stderr()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    for child in children:
        child.start()
    try:
        while not stopping.is_set():
            for child in children:
                child.keep_running()
            sweep()
            stopping.wait(SECONDS_BETWEEN_SWEEPS)
    finally:
        print("Stopping.", file=sys.stderr)
        deadline = time.monotonic() + SECONDS_TO_STOP
        for child in children:
            child.process.terminate()
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.kill()


def start_as_child() -> None:
    """The parent holds our standard input open, so its end means that the parent was killed."""

    def stop_with_parent() -> None:
        os.read(0, 1)
        end_child()

    _log_to_stderr()
    threading.Thread(target=stop_with_parent, daemon=True).start()


def end_child() -> None:
    """Ends this child and all that it started. Its parent, if alive, starts another."""
    os.killpg(os.getpid(), signal.SIGKILL)


def _log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
