"""SQLite keeps no queue of writers: one that waits sleeps ever longer, and a busy one goes again.

So they queue at two lock files. These are only a courtesy: a full disk or a paused process fails nobody.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache

from filelock import FileLock

SECONDS_TO_QUEUE = 3


def next_in_line(database_file: str) -> AbstractContextManager[None]:
    """Hold this while waiting for SQLite's lock, and whoever has that now cannot take it again first."""
    return _holding(f"{database_file}-queue")


@contextmanager
def only_bulk_writer(database_file: str) -> Iterator[None]:
    """Held for a whole transaction, so that a person waits behind one such at most."""
    ours = _threads_turn(os.getpid())
    with ExitStack() as held:
        if ours.acquire(timeout=SECONDS_TO_QUEUE):
            held.callback(ours.release)
            held.enter_context(_holding(f"{database_file}-bulk"))
        yield


@cache
def _threads_turn(pid: int) -> threading.Lock:
    """A process's threads sleep here, since polling the file would slow the one that is writing."""
    return threading.Lock()


@contextmanager
def _holding(path: str) -> Iterator[None]:
    with ExitStack() as held:
        with suppress(OSError):  # which a timeout is too
            held.enter_context(FileLock(path).acquire(timeout=SECONDS_TO_QUEUE, poll_interval=0.002))
        yield
