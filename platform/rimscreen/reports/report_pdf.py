"""A report on A4."""

from collections.abc import Iterator
from typing import Any

from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.platypus import CondPageBreak, Flowable, KeepTogether, Spacer

from rimscreen.reports import paper
from rimscreen.reports.document import KEY, Cell, Chart, Column, Report, Row, Section, Table, interval, shown
from rimscreen.reports.paper import HEIGHT, TONES, WIDTH, Picture, grid, padding, text, width_of
from rimscreen.reports.plotting import plot
from rimscreen.reports.shapes import ACCENT, BAD, INK, LINE, QUIET, SUNKEN

SIZE, GAP, PAD = 7.8, 18, 5
WIDEST_NAME = 130


def report_pdf(report: Report) -> bytes:
    with paper.printing():
        story: list[Flowable] = [
            text("Rimscreen", 9, ACCENT, bold=True),
            text(report.title, 20, bold=True),
            text(" · ".join(report.scope), 9, QUIET, spaceAfter=12),
        ]
        if report.sections:
            story += [_figures(report), text(KEY, 7, QUIET, spaceBefore=5, spaceAfter=10)]
        else:
            story.append(paper.notice("neutral", text("There is nothing to report for this choice.")))
        story += [paper.notice(one.tone, text(one.text, 8.5, TONES[one.tone][0])) for one in report.findings]
        for section in report.sections:
            story += _section(section)
        return paper.document(report.title, f"{report.title}. {report.stamp()}.", story)


def _figures(report: Report) -> Flowable:
    cells = [
        [
            text(one.label, 7, QUIET),
            text(shown(one.value, one.format), 9.5 if one.format == "text" else 15, bold=True, spaceBefore=1),
            text(interval(one.value, one.format), 7, QUIET),
            text("Too few to tell" * one.too_few(), 7, TONES["warn"][0], bold=True),
        ]
        for one in report.figures
    ]
    lines = [(kind, (0, 0), (-1, -1), 0.6, LINE) for kind in ("BOX", "INNERGRID")]
    return grid([cells], [WIDTH / len(cells)] * len(cells), *lines, *padding(7, 7))


def _section(section: Section) -> Iterator[Flowable]:
    blocks: list[list[Flowable]] = [
        [grid([[_chart(one) for one in section.charts[start : start + 2]]], [WIDTH / 2] * 2, spaceAfter=9)]
        for start in range(0, len(section.charts), 2)
    ]
    blocks += [
        [text(table.title, 8.5, bold=True, spaceAfter=3), _table(table)]
        for table in section.tables
        if not table.detail
    ]
    heading = [
        text(section.title, 12.5, bold=True, spaceBefore=12),
        text(section.text, 8.5, QUIET, spaceAfter=8),
    ]
    for block in [heading + (blocks[0] if blocks else []), *blocks[1:]]:
        if sum(one.wrap(WIDTH, HEIGHT)[1] for one in block) < HEIGHT / 2:
            yield KeepTogether(block)
        else:
            yield from (CondPageBreak(130), *block)
    yield from (text(note, 7.5, QUIET) for note in section.notes)
    yield Spacer(0, 2)


def _chart(chart: Chart) -> list[Flowable]:
    drawing = plot(chart)
    width = min(WIDTH / 2 - GAP / 2, (HEIGHT - 110) * drawing.width / drawing.height)
    return [text(chart.title, 8.5, bold=True, spaceAfter=3, rightIndent=GAP), Picture(drawing, width)]


def _table(table: Table) -> Flowable:
    heads = [text(column.label, SIZE - 0.6, QUIET, alignment=_side(column)) for column in table.columns]
    rows = [[_cell(row, column) for column in table.columns] for row in table.rows]
    looks: list[tuple[Any, ...]] = [
        ("BACKGROUND", (0, 0), (-1, 0), SUNKEN),
        ("LINEBELOW", (0, 0), (-1, -1), 0.5, LINE),
        ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
    ]
    for number, row in enumerate(table.rows, 1):
        if row.style == "alert":
            looks.append(("BACKGROUND", (0, number), (-1, number), TONES["bad"][1]))
    needs = [_width(table, column) for column in table.columns]
    spare = WIDTH - sum(needs)
    widths = [need + spare / len(needs) if spare > 0 else need * WIDTH / sum(needs) for need in needs]
    return grid([heads, *rows], widths, *looks, *padding(PAD, 3), repeatRows=1, spaceAfter=9)


def _width(table: Table, column: Column) -> float:
    """What the column needs. Its heading may wrap, and so may a long name."""
    cells: list[Cell] = [row.cells[column.key] for row in table.rows]
    texts = [
        *column.label.split(),
        *(part(cell, column.format) for cell in cells for part in (shown, interval)),
    ]
    return min(max(width_of(one, SIZE, bold=True) for one in texts), WIDEST_NAME) + 2 * PAD + 1


def _side(column: Column) -> int:
    return TA_LEFT if column.format == "text" else TA_RIGHT


def _cell(row: Row, column: Column) -> list[Flowable]:
    cell, side = row.cells[column.key], _side(column)
    colour = {"part": QUIET, "alert": BAD if column.format == "text" else INK}.get(row.style, INK)
    indent = 10 * (row.style == "part" and column.format == "text")
    value = text(
        shown(cell, column.format), SIZE, colour, bold=row.style == "total", alignment=side, leftIndent=indent
    )
    limits = interval(cell, column.format)
    return [value, text(limits, SIZE - 1.2, QUIET, alignment=side)] if limits else [value]
