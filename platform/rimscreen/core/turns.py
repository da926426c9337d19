"""SQLite keeps no queue of writers: one that waits sleeps ever longer, and a busy one goes again.

So they queue at two lock files. These are only a courtesy: a full disk or a paused process fails nobody.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from filelock import FileLock

SECONDS_TO_QUEUE = 3


def next_in_line(database_file: str) -> AbstractContextManager[None]:
    """Hold this while waiting for SQLite's lock, and whoever has that now cannot take it again first."""
    return _holding(f"{database_file}-queue")


def only_bulk_writer(database_file: str) -> AbstractContextManager[None]:
    """Held for a whole transaction, so that a person waits behind one such at most."""
    return _holding(f"{database_file}-bulk")


@contextmanager
def _holding(path: str) -> Iterator[None]:
    with ExitStack() as held:
        with suppress(OSError):  # which a timeout is too
            held.enter_context(FileLock(path).acquire(timeout=SECONDS_TO_QUEUE, poll_interval=0.002))
        yield
