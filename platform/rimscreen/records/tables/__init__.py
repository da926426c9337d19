"""The clinical tables. They refer to each other by name, so they are loaded together."""

import rimscreen.records.erased  # noqa: F401  # it guards every write to them
from rimscreen.records.tables import (
    analyses,
    changes,
    comparisons,
    decisions,
    examinations,
    follow_up,
    grading,
    intake,
    letters,
    models,
    patients,
    retention,
    routine,
    sources,
    studies,
    training,
)

__all__ = [
    "analyses",
    "changes",
    "comparisons",
    "decisions",
    "examinations",
    "follow_up",
    "grading",
    "intake",
    "letters",
    "models",
    "patients",
    "retention",
    "routine",
    "sources",
    "studies",
    "training",
]
