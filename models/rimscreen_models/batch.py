"""Many files, on several cores. Each core has a process, so a decoder's crash costs one row."""

import itertools
import multiprocessing
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from rimscreen_models.table import Result, shown

if TYPE_CHECKING:
    from rimscreen_models.scorer import Scorer

Task = tuple[Path, Path | None]  # a file, and where its mask goes


@dataclass(frozen=True)
class Options:
    model: Path | None = None
    device: str = "cpu"
    prevalence: float | None = None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def score_files(
    files: Sequence[Path], masks: Path | None = None, jobs: int | None = None, options: Options | None = None
) -> Iterator[Result]:
    """A result for each file, in order."""
    options = options or Options()
    waiting = deque(zip(files, _mask_paths(files, masks), strict=True))
    while waiting:
        try:
            yield from _work_through(waiting, min(jobs or usable_cores(), len(waiting)), options)
        except BrokenProcessPool:
            yield _alone(waiting.popleft(), options)


def _pool(jobs: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))


def _work_through(waiting: deque[Task], jobs: int, options: Options) -> Iterator[Result]:
    """Take tasks off `waiting` as their results come in."""
    with _pool(jobs) as pool:
        running: deque[Future[Result]] = deque()
        while waiting:
            for task in itertools.islice(waiting, len(running), 4 * jobs):
                running.append(pool.submit(_score, task, options))
            result = running.popleft().result()
            waiting.popleft()
            yield result


def _alone(task: Task, options: Options) -> Result:
    with _pool(1) as pool:
        pool.submit(_warm, options).result()  # a process that cannot even start is not the file's fault
        try:
            return pool.submit(_score, task, options).result()
        except BrokenProcessPool:
            return Result(
                file=shown(task[0]), status="refused", reason="The file crashed the picture decoder."
            )


@cache
def _scorer(options: Options) -> "Scorer":
    from rimscreen_models.scorer import Scorer  # only the pool's processes need the models

    return Scorer(options.model, options.device, options.prevalence)


def _warm(options: Options) -> None:
    _scorer(options)


def _score(task: Task, options: Options) -> Result:
    return _scorer(options).score(task[0], mask=task[1])


def _mask_paths(files: Sequence[Path], folder: Path | None) -> list[Path | None]:
    """A name for each mask that no other mask has, and no input: that would overwrite a photograph."""
    if folder is None:
        return [None] * len(files)
    folder.mkdir(parents=True, exist_ok=True)
    home = folder.resolve()
    taken = {real.name.casefold() for file in files if (real := Path(os.path.realpath(file))).parent == home}
    counts: dict[str, int] = {}
    paths: list[Path | None] = []
    for file in files:
        stem = file.stem[:60]
        name = f"{stem}.png"
        while name.casefold() in taken:
            counts[stem] = counts.get(stem, 1) + 1
            name = f"{stem}-{counts[stem]}.png"
        taken.add(name.casefold())
        paths.append(folder / name)
    return paths
