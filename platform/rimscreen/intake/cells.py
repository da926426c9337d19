"""What a CSV file and a workbook are both read as."""

from collections.abc import Iterator

Sheet = Iterator[tuple[int, list[str]]]  # each row that is not empty, with its number


class DateCell(str):
    """The spreadsheet holds a date there, whatever was typed."""
