"""The clinical tables. They refer to each other by name, so they are loaded together."""

from rimscreen.records.tables import analyses, changes, follow_up, grading, intake, patients, studies

__all__ = ["analyses", "changes", "follow_up", "grading", "intake", "patients", "studies"]
