"""A report as one sheet: its heading and findings, then each table under its title."""

import csv
import io
from collections.abc import Iterator, Sequence

from rimscreen.reports.document import Cell, Report, ReportTable
from rimscreen.reports.statistics import Estimate
from rimscreen_models.table import as_text

INTERVAL = ("low", "high", "too few")


def report_csv(report: Report) -> str:
    out = io.StringIO()
    out.write("\ufeff")  # tells a spreadsheet that this is UTF-8
    csv.writer(out).writerows([_text(cell) for cell in row] for row in _rows(report))
    return out.getvalue()


def _rows(report: Report) -> Iterator[Sequence[Cell]]:
    yield [report.title, *report.scope, report.stamp()]
    yield from ([finding.text] for finding in report.findings)
    if report.figures:
        yield from ([], ["Figure", "Value", *INTERVAL])
        yield from ([figure.label, *_spread(figure.value)] for figure in report.figures)
    for section in report.sections:
        yield from ([], [section.title], [section.text], *([note] for note in section.notes))
        for table in section.tables:
            yield from ([], [table.title])
            yield from _table(table)


def _table(table: ReportTable) -> Iterator[Sequence[Cell]]:
    """A column of estimates becomes four."""
    wide = {key for row in table.rows for key, cell in row.cells.items() if isinstance(cell, Estimate)}
    yield [
        name
        for one in table.columns
        for name in (one.label, *(f"{one.label}: {part}" for part in INTERVAL if one.key in wide))
    ]
    for row in table.rows:
        yield [part for key, cell in row.cells.items() for part in (_spread(cell) if key in wide else [cell])]


def _spread(cell: Cell) -> list[Cell]:
    if isinstance(cell, Estimate):
        return [cell.value, cell.low, cell.high, "yes" if cell.too_few else "no"]
    return [cell, None, None, None]


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:z.6f}".rstrip("0").rstrip(".")
    return as_text(cell) if isinstance(cell, str) else "" if cell is None else str(cell)
