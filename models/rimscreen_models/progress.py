"""Progress on standard error."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")


def counting(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    """A bar on a terminal; in a log, a line at each tenth of a long job."""
    total = len(items) if isinstance(items, Sized) else total
    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
            yield from bar.track(items, total, description=doing)
        return
    for done, item in enumerate(items, start=1):
        yield item
        if total and total >= 100 and done % (total // 10) == 0:
            console.print(f"{doing}: {done} of {total}", highlight=False, markup=False)
