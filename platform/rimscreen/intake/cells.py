"""What a CSV file and a workbook are both read as."""

from collections.abc import Iterator

from rimscreen.core.problems import Problem

Sheet = Iterator[tuple[int, list[str]]]  # each row that is not empty, with its number


class NoList(Problem):
    """The file is no list of photographs, which is a fault only if it was said to be one."""


class DateCell(str):
    """The spreadsheet holds a date there, whatever was typed."""
