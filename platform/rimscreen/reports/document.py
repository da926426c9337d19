"""A report, described once. The page, the JSON, the CSV and the PDF are all made from this."""

from typing import Literal

from pydantic import BaseModel, Field

from rimscreen.core.database import now
from rimscreen.core.formats import moment
from rimscreen.records.tables.studies import Outcome
from rimscreen.reports.statistics import Estimate
from rimscreen.views.headlines import Tone

ReportKind = Literal["programme", "graders", "model"]
Format = Literal["text", "count", "percent", "ratio", "area", "decimal", "signed"]
Cell = Estimate | int | float | str | None

TOO_FEW = "†"
KEY = (
    "Figures in brackets are 95% intervals, which count all of a patient's eyes and visits as one. "
    f"{TOO_FEW} Too few to tell."
)


class Figure(BaseModel):
    key: str
    label: str
    format: Format
    value: Cell

    def too_few(self) -> bool:
        return isinstance(self.value, Estimate) and self.value.too_few


class ReportColumn(BaseModel):
    key: str
    label: str
    format: Format


class ReportRow(BaseModel):
    cells: dict[str, Cell]
    style: Literal["plain", "total", "part", "alert"] = "plain"


class ReportTable(BaseModel):
    key: str
    title: str
    columns: list[ReportColumn]
    rows: list[ReportRow] = Field(default_factory=list)
    detail: bool = Field(False, description="The numbers behind a chart, which the PDF leaves out.")

    @classmethod
    def of(
        cls, key: str, title: str, /, detail: bool = False, **columns: tuple[str, Format]
    ) -> "ReportTable":
        made = [ReportColumn(key=name, label=label, format=form) for name, (label, form) in columns.items()]
        return cls(key=key, title=title, columns=made, detail=detail)

    def add(self, *cells: Cell, style: Literal["plain", "total", "part", "alert"] = "plain") -> None:
        named = {column.key: cell for column, cell in zip(self.columns, cells, strict=True)}
        self.rows.append(ReportRow(cells=named, style=style))


class Axis(BaseModel):
    label: str = ""
    low: float
    high: float
    ticks: list[tuple[float, str]]


class DataPoint(BaseModel):
    x: float
    y: float
    span: tuple[float, float] | None = Field(None, description="An interval along x.")
    label: str = ""
    hint: str = Field("", description="Shown only under the pointer.")


class Series(BaseModel):
    name: str
    kind: Literal["line", "dashes", "dots", "columns", "bars"]
    colour: str
    marks: list[DataPoint]


class Chart(BaseModel):
    title: str
    x: Axis
    y: Axis
    series: list[Series]


class Section(BaseModel):
    title: str
    text: str
    charts: list[Chart] = Field(default_factory=list)
    tables: list[ReportTable] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


class ReportFinding(BaseModel):
    tone: Tone
    text: str
    grader: str | None = Field(None, description="Whose studies to look back at.")
    listed: bool = Field(False, description="A failsafe list has the cases.")


class ReportBody(BaseModel):
    figures: list[Figure] = Field(default_factory=list)
    findings: list[ReportFinding] = Field(default_factory=list)
    sections: list[Section] = Field(default_factory=list, description="None if nothing was chosen.")


class Counts(BaseModel):
    photographs: int
    analyses: int
    studies: int
    outcomes: dict[Outcome, int]


class Report(ReportBody):
    kind: ReportKind
    title: str
    scope: list[str]
    issue: str | None = Field(None, description="Who issued it and when, if it was issued.")

    def stamp(self) -> str:
        return self.issue or f"Not issued. Printed {moment(now())}"


class ProgrammeReport(Report, Counts):
    pass


def shown(cell: Cell, form: Format) -> str:
    """A cell's value, without its interval."""
    if isinstance(cell, Estimate):
        return shown(cell.value, form) + TOO_FEW * cell.too_few
    if cell is None or isinstance(cell, str):
        return "–" if cell is None else cell
    if form == "percent" and (0 < cell < 0.00995 or 0.9995 <= cell < 1):  # so as not to show 0% or 100%
        return f"{min(max(cell, 0.0001), 0.9999):.2%}"
    patterns = {"percent": ".1%", "ratio": "z.2f", "area": ".3f", "decimal": ",.1f", "signed": "+z.2f"}
    return format(cell, patterns.get(form, ",.0f"))


def interval(cell: Cell, form: Format) -> str:
    if not isinstance(cell, Estimate):
        return ""
    low, high = (shown(limit, form).rstrip("%") for limit in (cell.low, cell.high))
    return f"({low} to {high})"
