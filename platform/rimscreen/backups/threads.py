from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")
THREADS = 8


def in_threads(work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Like `Executor.map`, which would first take all of the items into memory."""
    started: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 4 * THREADS:
                yield started.popleft().result()
        yield from (one.result() for one in started)
