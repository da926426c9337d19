from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")
THREADS = 8


def in_threads(work: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Like `Executor.map`, which would first take all of the items into memory."""
    started: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 4 * THREADS:
                yield started.popleft().result()
        yield from (one.result() for one in started)
