"""Keeps child processes running for as long as their parent runs, and no longer."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from rimscreen.serving.logs import log_to_stderr

SECONDS_BETWEEN_CHECKS = 2
SECONDS_TO_STOP = 25
# Or glibc hands each photograph's buffers back to the kernel, which must then zero them for the next.
KEEP_BUFFERS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "32000000",
    "MALLOC_TRIM_THRESHOLD_": "64000000",
}

log = logging.getLogger(__name__)


class Child:
    """`python -m ARGUMENTS`, whose module calls `start_as_child`."""

    def __init__(self, name: str, arguments: Sequence[str], listener: socket.socket | None = None) -> None:
        self.name, self.arguments, self.listener = name, arguments, listener

    def start(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *self.arguments],
            env=KEEP_BUFFERS | dict(os.environ),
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
        # However it ended: one that starts during an outage may fail, and must still outlive it.
        log.warning("The %s process stopped with status %d. Starting it again.", self.name, status)
        self.start()

    def ask_to_stop(self) -> None:
        self.process.terminate()
        if self.listener:  # so that a new connection is refused, and does not wait in vain
            self.listener.close()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


def supervise(children: Sequence[Child]) -> None:
    """Runs until told to stop."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    for child in children:
        child.start()
    try:
        while not stopping.wait(SECONDS_BETWEEN_CHECKS):
            for child in children:
                child.keep_running()
    finally:
        print("Stopping.", file=sys.stderr)
        deadline = time.monotonic() + SECONDS_TO_STOP
        for child in children:
            child.ask_to_stop()
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.kill()


def start_as_child() -> None:
    """The parent holds our standard input open, so its end means that the parent was killed."""

    def stop_with_parent() -> None:
        os.read(0, 1)
        end_child()

    log_to_stderr()
    threading.Thread(target=stop_with_parent, daemon=True).start()


def end_child() -> None:
    """Ends this child and all that it started. Its parent, if alive, starts another."""
    os.killpg(os.getpid(), signal.SIGKILL)
