"""Did everyone who was photographed get a result, and in time?"""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Moment, now
from rimscreen.core.formats import counted
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import Study
from rimscreen.reports import charts
from rimscreen.reports.document import (
    Cell,
    Chart,
    Counts,
    DataPoint,
    Figure,
    ReportBody,
    ReportFinding,
    ReportTable,
    Section,
    Series,
    shown,
)
from rimscreen.reports.flow import ENDS, flow_of, flow_section
from rimscreen.reports.frames import NONE, Array, Frame, days, fetch, pick, places
from rimscreen.reports.funnels import funnel_chart, funnel_of
from rimscreen.reports.hospital import hospital_sections
from rimscreen.reports.readings import PATIENT, dated_studies
from rimscreen.reports.selection import Selection
from rimscreen.reports.shapes import ACCENT, BAD, GOOD, NEUTRAL, WARN
from rimscreen.reports.statistics import Estimate, Sample, share

RATES = {"refer": ("Referral rate", BAD), "ungradable": ("Ungradable rate", WARN)}
TIMINGS = (("In time", GOOD), ("Late", WARN), ("Overdue now", BAD), ("Not yet due", NEUTRAL))
IN_TIME, LATE, OVERDUE, NOT_DUE = range(4)


@dataclass(frozen=True)
class Studies:
    frame: Frame
    timings: Array  # by `TIMINGS`; `NONE` if it was erased first
    waits: Array  # the days to its first outcome, or `NONE`

    def take(self, rows: Array) -> "Studies":
        return Studies(self.frame.take(rows), self.timings[rows], self.waits[rows])

    def decided(self) -> Frame:
        return self.frame.take(~self.frame.among("outcome", None))

    def rate(self, outcome: str) -> Estimate | None:
        decided = self.decided()
        return share(decided.among("outcome", outcome), Sample.whole(decided["patient"]))

    def in_time(self) -> Estimate | None:
        """An overdue study counts against it at once, or never finishing would look well."""
        known = (self.timings != NONE) & (self.timings != NOT_DUE)
        return share(self.timings[known] == IN_TIME, Sample.whole(self.frame["patient"][known]))

    def wait(self, quantile: float) -> float | None:
        waits = self.waits[self.waits != NONE]
        return float(np.quantile(waits, quantile)) if len(waits) else None


def programme_report(db: Session, selection: Selection) -> tuple[ReportBody, Counts]:
    studies, rounds = _studies(db, selection)
    arbitrated = np.isin(studies.frame["id"], rounds["study"][rounds.among("stage", "arbitration")])
    flow = flow_of(db, selection, studies.frame, arbitrated)
    if not flow.files and not len(studies.frame):
        return ReportBody(), flow.counts()
    body = ReportBody(
        figures=[
            Figure(key="studies", label="Studies", format="count", value=len(studies.frame)),
            *(
                Figure(key=f"{key}_rate", label=name, format="percent", value=studies.rate(key))
                for key, (name, _) in RATES.items()
            ),
            Figure(key="in_time", label="Outcome in time", format="percent", value=studies.in_time()),
            Figure(
                key="median_days", label="Median days to outcome", format="decimal", value=studies.wait(0.5)
            ),
        ],
        sections=[flow_section(flow)],
    )
    if overdue := int((rounds["late"] & ~rounds.among("stage", "closed", "stale")).sum()):
        text = f"{counted(overdue, 'study is', 'studies are')} past the deadline for grading."
        body.findings.append(ReportFinding(tone="bad", text=text, listed=True))
    if held := flow.loose["held"]:
        text = f"{counted(held, 'file is', 'files are')} held, and will not be graded until settled."
        body.findings.append(ReportFinding(tone="warn", text=text, listed=True))
    if len(studies.frame):
        names = dict(db.execute(sa.select(Site.id, Site.name).order_by(Site.name)).all())
        sites = {
            name: rows
            for id, name in names.items()
            if len(rows := np.flatnonzero(studies.frame["site"] == id))
        }
        periods = charts.Periods.of(studies.frame["day"])
        body.sections += [_rates(studies, periods), _turnaround(studies, periods, sites)]
        body.sections += hospital_sections(db, selection, studies.decided())
        body.sections.append(_sites(studies, sites, body.findings))
    return body, flow.counts()


def _studies(db: Session, selection: Selection) -> tuple[Studies, Frame]:
    """And their rounds."""
    studies = dated_studies(
        db,
        selection.studies(),
        id=Study.id,
        patient=PATIENT,
        site=Study.site_id,
        received=days(db, Study.created_at),
        state=Study.state,
        outcome=Study.outcome,
    )
    rounds = fetch(
        db,
        sa.select(Grading).join(Study).where(selection.studies()),
        study=Grading.study_id,
        number=Grading.round_number,
        closed=days(db, Grading.closed_at),
        late=sa.func.coalesce(Grading.closed_at, sa.literal(now(), Moment)) > Grading.due_at,
        stage=Grading.stage,
    )
    # A study is timed to its first outcome, so grading it again later does not make it late.
    is_closed = rounds["closed"] != NONE
    rounds = rounds.take(
        np.where(is_closed, 2**20 - rounds["number"], rounds["number"]).argsort(kind="stable")
    )
    timed = places(rounds["study"], studies["id"])
    closed, late = pick(rounds["closed"], timed), pick(rounds["late"], timed, False)
    timings = np.where(closed != NONE, np.where(late, LATE, IN_TIME), np.where(late, OVERDUE, NOT_DUE))
    timings[(closed == NONE) & studies.among("state", "erased")] = NONE
    waits = np.where(closed != NONE, np.maximum(closed - studies["received"], 0), NONE)
    return Studies(studies, timings, waits), rounds


def _rates(studies: Studies, periods: charts.Periods) -> Section:
    table = ReportTable.of(
        "periods",
        f"By {periods.unit}",
        detail=True,
        period=(periods.unit.capitalize(), "text"),
        studies=("Studies", "count"),
        refer_rate=("Referral rate", "percent"),
        ungradable_rate=("Ungradable rate", "percent"),
        in_time=("Outcome in time", "percent"),
    )
    sizes = periods.count()
    rates: dict[str, dict[int, float]] = {key: {} for key in RATES}
    for period in np.flatnonzero(sizes).tolist():
        some = studies.take(np.flatnonzero(periods.of_rows == period))
        found = {key: some.rate(key) for key in RATES}
        table.add(periods.names[period], len(some.frame), *found.values(), some.in_time())
        for key, rate in found.items():
            if rate and not rate.too_few:
                rates[key][period] = rate.value
    stacks = [
        (*ENDS[key], periods.count(studies.frame.among("outcome", key))) for key in ("no_refer", *RATES)
    ]
    stacks.append(("None yet", NEUTRAL, periods.count(studies.frame.among("outcome", None))))
    drawn = [_columns(f"Outcomes by {periods.unit}", periods, stacks)]
    if values := [value for line in rates.values() for value in line.values()]:
        lines = [charts.line(*RATES[key], line, line.values()) for key, line in rates.items()]
        drawn.append(
            Chart(
                title=f"Rates by {periods.unit}",
                x=periods.axis(),
                y=charts.axis(values, percent=True),
                series=lines,
            )
        )
    return Section(
        title="Referrals and ungradable studies",
        text="As shares of the studies that have an outcome. A patient who is referred for being ungradable "
        "twice counts as ungradable.",
        charts=drawn,
        tables=[table],
        notes=[f"A {periods.unit} with too few outcomes to tell is left off the chart of rates."]
        * (len(values) < len(RATES) * len(table.rows)),
    )


def _turnaround(studies: Studies, periods: charts.Periods, sites: dict[str, Array]) -> Section:
    table = ReportTable.of(
        "turnaround",
        "By site",
        site=("Site", "text"),
        in_time=("In time", "count"),
        late=("Late", "count"),
        overdue=("Overdue now", "count"),
        not_due=("Not yet due", "count"),
        share=("Share in time", "percent"),
        median_days=("Median days", "decimal"),
        days_90=("90% within, days", "decimal"),
    )

    def cells(some: Studies) -> list[Cell]:
        counts = [int((some.timings == timing).sum()) for timing in range(len(TIMINGS))]
        return [*counts, some.in_time(), some.wait(0.5), some.wait(0.9)]

    for name, rows in sites.items():
        table.add(name, *cells(studies.take(rows)))
    if len(sites) > 1:
        table.add("All sites", *cells(studies), style="total")
    stacks = [(*timing, periods.count(studies.timings == number)) for number, timing in enumerate(TIMINGS)]
    drawn = [_columns(f"Deadlines by {periods.unit}", periods, stacks)]
    if len(waits := np.sort(studies.waits[studies.waits != NONE])):
        x = charts.axis([max(np.ceil(np.quantile(waits, 0.995)), 1)], "Days after the upload")
        steps = np.linspace(0, x.high, 101)
        done = charts.line("", ACCENT, steps, np.searchsorted(waits, steps, "right") / len(waits))
        drawn.append(
            Chart(title="Outcomes reached by each day", x=x, y=charts.axis([1], percent=True), series=[done])
        )
    return Section(
        title="Turnaround",
        text="From a study's upload to its first outcome, against the deadline that it was given. "
        "An overdue study already counts as not in time.",
        charts=drawn,
        tables=[table],
    )


def _sites(studies: Studies, sites: dict[str, Array], findings: list[ReportFinding]) -> Section:
    section = Section(
        title="Sites compared",
        text="By chance alone, one site in 500 falls outside the outer limits. Such a site differs from the "
        "rest: look at its patients, its camera and how it is used.",
    )
    frame = studies.frame
    decided = ~frame.among("outcome", None)
    sites = {name: kept for name, rows in sites.items() if len(kept := rows[decided[rows]])}
    if len(sites) < 2:
        section.text = "It takes outcomes at two sites or more to compare them."
        return section
    sample = Sample.whole(frame["patient"])
    funnels = {key: funnel_of(frame.among("outcome", key), list(sites.values()), sample) for key in RATES}
    section.charts = [funnel_chart(RATES[key][0], list(sites), funnel) for key, funnel in funnels.items()]
    table = ReportTable.of(
        "sites",
        "By site",
        site=("Site", "text"),
        studies=("With an outcome", "count"),
        refer_rate=("Referral rate", "percent"),
        ungradable_rate=("Ungradable rate", "percent"),
        outside=("Outside the limits", "text"),
    )
    for place, (name, rows) in enumerate(sites.items()):
        outside = []
        for key, funnel in funnels.items():
            if side := funnel.sides[place]:
                rate, way = RATES[key][0].lower(), "high" if side > 0 else "low"
                outside.append(f"{way} {rate}")
                figures = (
                    f"{shown(funnel.rates[place], 'percent')}, against {shown(funnel.centre, 'percent')}"
                )
                findings.append(
                    ReportFinding(tone="warn", text=f"Site {name} has a {way} {rate}: {figures}.")
                )
        rates = [funnel.rates[place] for funnel in funnels.values()]
        table.add(
            name, len(rows), *rates, ", ".join(outside).capitalize(), style="alert" if outside else "plain"
        )
    section.tables = [table]
    return section


def _columns(title: str, periods: charts.Periods, stacks: list[tuple[str, str, Array]]) -> Chart:
    series = [
        Series(
            name=name,
            kind="columns",
            colour=tint,
            marks=[DataPoint(x=x, y=y) for x, y in enumerate(counts) if y],
        )
        for name, tint, counts in stacks
    ]
    tallest = np.sum([counts for _, _, counts in stacks], axis=0).max()
    return Chart(title=title, x=periods.axis(), y=charts.axis([tallest]), series=series)
