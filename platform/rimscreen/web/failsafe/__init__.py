from collections.abc import Iterable

from rimscreen.follow_up.lists import LISTS


def any_of(names: Iterable[str]) -> str:
    """The part of a route that takes one of these lists' names."""
    return f"<any({', '.join(map(repr, names))}):name>"


NAME = any_of(LISTS)
DISMISSIBLE = any_of(name for name, one in LISTS.items() if one.dismissible)
