"""SQLite keeps no queue of writers: one that waits sleeps ever longer, and a busy one goes again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock

SECONDS_TO_QUEUE = 3


@contextmanager
def next_in_line(database_file: str) -> Iterator[None]:
    """Hold this while waiting for SQLite's lock, and whoever has that now cannot take it again first.

    It is only a courtesy, so a full disk or a paused process is no reason to fail.
    """
    with ExitStack() as held:
        with suppress(OSError):  # which a timeout is too
            gate = FileLock(f"{database_file}-queue")
            held.enter_context(gate.acquire(timeout=SECONDS_TO_QUEUE, poll_interval=0.002))
        yield
