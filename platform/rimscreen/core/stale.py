"""Refusing a change that was chosen on a page that has since gone out of date."""

from collections.abc import Mapping

from rimscreen.core.problems import Conflict

# What a form is about to change, by name, in the words that its page uses: {"role": "grader"}.
Facts = Mapping[str, str]


def require_unchanged(seen: Facts | None, present: Facts) -> None:
    """Call it with the rows locked. A script or a command has seen nothing, and is never refused."""
    changes = [
        f"{name} is now {value} (it was {seen[name]})"
        for name, value in present.items()
        if seen and seen.get(name, value) != value
    ]
    if changes:
        raise Conflict(
            f"Not saved, because the page was out of date: {'; '.join(changes)}. Check it again.",
            code="stale_page",
        )
