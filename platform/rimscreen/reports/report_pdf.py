"""A report on A4: the words and drawings that `layouts/report.typ` sets out."""

from typing import Any

from rimscreen.reports.document import (
    KEY,
    Cell,
    Figure,
    Format,
    Report,
    ReportTable,
    Section,
    interval,
    shown,
)
from rimscreen.reports.plotting import plot
from rimscreen.reports.printing import drawn, print_pdf, typed


def report_pdf(report: Report) -> bytes:
    return print_pdf(
        "report",
        title=report.title,
        scope=" · ".join(map(typed, report.scope)),
        foot=f"{report.title}. {report.stamp()}.",
        figures=[_figure(one) for one in report.figures],
        key=KEY,
        findings=[one.model_dump() for one in report.findings],
        sections=[_section(one) for one in report.sections],
    )


def _cell(cell: Cell, form: Format) -> tuple[str, str]:
    return typed(shown(cell, form)), interval(cell, form)


def _figure(figure: Figure) -> dict[str, Any]:
    value, limits = _cell(figure.value, figure.format)
    looks = {"words": figure.format == "text", "too_few": figure.too_few()}
    return {"label": figure.label, "value": value, "interval": limits, **looks}


def _section(section: Section) -> dict[str, Any]:
    return section.model_dump(include={"title", "text", "notes"}) | {
        "charts": [{"title": one.title, "drawing": drawn(plot(one))} for one in section.charts],
        "tables": [_table(one) for one in section.tables if not one.detail],
    }


def _table(table: ReportTable) -> dict[str, Any]:
    return {
        "title": table.title,
        "columns": [{"label": one.label, "words": one.format == "text"} for one in table.columns],
        "rows": [
            {"style": row.style, "cells": [_cell(row.cells[one.key], one.format) for one in table.columns]}
            for row in table.rows
        ],
    }
