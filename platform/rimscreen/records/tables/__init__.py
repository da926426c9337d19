"""The clinical tables. They refer to each other by name, so they are loaded together."""

from rimscreen.records.tables import (
    analyses,
    changes,
    decisions,
    follow_up,
    grading,
    intake,
    models,
    patients,
    studies,
)

__all__ = [
    "analyses",
    "changes",
    "decisions",
    "follow_up",
    "grading",
    "intake",
    "models",
    "patients",
    "studies",
]
