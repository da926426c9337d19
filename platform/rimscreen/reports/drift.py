"""Whether what the model makes of each camera's photographs has moved. It needs no grades."""

import numpy as np
from scipy import special

from rimscreen.reports import charts
from rimscreen.reports.document import Chart, Format, ReportFinding, ReportTable, Section
from rimscreen.reports.frames import NONE, Array, Frame
from rimscreen.reports.scores import split
from rimscreen.reports.statistics import Estimate, Sample, shift

MEASURES: dict[str, tuple[str, Format]] = {
    "risk": ("risk", "percent"),
    "quality": ("quality", "ratio"),
    "vcdr": ("vCDR", "ratio"),
}
RECENT_DAYS, BASELINE_DAYS = 30, 90
NOTABLE, SURE = 0.25, 3.29  # in standard deviations, and in standard errors


def drift_section(versions: dict[str, Frame], findings: list[ReportFinding]) -> Section:
    shifts = ReportTable.of(
        "drift",
        "Shift, in standard deviations",
        version=("Version", "text"),
        camera=("Camera", "text"),
        recent=("Recent photographs", "count"),
        risk=("Risk", "signed"),
        quality=("Quality", "signed"),
        vcdr=("vCDR", "signed"),
        drifted=("Drifted", "text"),
    )
    groups = {
        (name, camera): rows
        for name, one in versions.items()
        for camera, rows in split(one, "camera").items()
    }
    for (version, camera), rows in groups.items():
        found = shifts_in(rows)
        drifted = moved(found)
        shifts.add(
            version,
            camera,
            int(_recent(rows).sum()),
            *found.values(),
            ", ".join(drifted),
            style="alert" if drifted else "plain",
        )
        if drifted:
            findings.append(
                ReportFinding(
                    tone="warn", text=f"Camera {camera} has drifted under {version}: {', '.join(drifted)}."
                )
            )
    drawn, medians = _over_time(groups)
    return Section(
        title="Drift",
        text=f"Each camera's last {RECENT_DAYS} days under each version, against its first {BASELINE_DAYS}. "
        f"A clear shift of more than {NOTABLE} standard deviations counts as drift. The camera, its use or "
        "the patients may have changed.",
        charts=drawn,
        tables=[shifts, *[medians] * bool(medians.rows)],
        notes=[f"A dash means too few photographs, or no more than {RECENT_DAYS} days of them."]
        * any(None in row.cells.values() for row in shifts.rows),
    )


def shifts_in(rows: Frame) -> dict[str, Estimate | None]:
    """`rows` are the scores of one camera under one version."""
    recent = _recent(rows)
    compared = recent | (rows["day"] < rows["day"].min() + BASELINE_DAYS)
    return {key: _shift(rows, key, compared, recent) for key in MEASURES}


def moved(shifts: dict[str, Estimate | None]) -> list[str]:
    return [
        f"{MEASURES[key][0]} {'up' if one.value > 0 else 'down'}"
        for key, one in shifts.items()
        if one and abs(one.value) > max(NOTABLE, SURE * one.error)
    ]


def _recent(rows: Frame) -> Array:
    return np.asarray(rows["day"] > rows["day"].max() - RECENT_DAYS)


def _shift(rows: Frame, key: str, compared: Array, recent: Array) -> Estimate | None:
    kept = np.flatnonzero(compared & (rows[key] != NONE))
    values, later, sample = rows[key][kept], recent[kept], Sample.whole(rows["patient"][kept])
    # So few could also give away the score of a study that is still to be graded blind.
    if sample[later].is_small() or sample[~later].is_small():
        return None
    return shift(special.logit(values.clip(1e-6, 1 - 1e-6)) if key == "risk" else values, later, sample)


def _over_time(groups: dict[tuple[str, str], Frame]) -> tuple[list[Chart], ReportTable]:
    periods = charts.Periods.of(np.concatenate([rows["day"] for rows in groups.values()]))
    table = ReportTable.of(
        "medians",
        f"Medians by {periods.unit}",
        detail=True,
        version=("Version", "text"),
        camera=("Camera", "text"),
        period=(periods.unit.capitalize(), "text"),
        photographs=("Scored photographs", "count"),
        risk=("Risk", "percent"),
        quality=("Quality", "ratio"),
        vcdr=("vCDR", "ratio"),
    )
    lines: dict[tuple[str, str], dict[int, list[float]]] = {group: {} for group in groups}
    ends = np.cumsum([len(rows) for rows in groups.values()])
    for (group, rows), of_rows in zip(groups.items(), np.split(periods.of_rows, ends[:-1]), strict=True):
        for period in np.flatnonzero(np.bincount(of_rows)).tolist():
            every = np.flatnonzero(of_rows == period)
            scored = every[rows["risk"][every] != NONE]
            if not Sample.whole(rows["patient"][scored]).is_small():
                values = [rows[key][every] for key in MEASURES]
                lines[group][period] = [float(np.median(one[one != NONE])) for one in values]
                table.add(*group, periods.names[period], len(scored), *lines[group][period])
    cameras = sorted({camera for _, camera in groups})
    drawn = []
    for place, (name, form) in enumerate(MEASURES.values() if table.rows else ()):
        series = [
            charts.line(
                camera, charts.colour(cameras.index(camera)), line, (one[place] for one in line.values())
            )
            for (_, camera), line in lines.items()
        ]
        values_drawn = [mark.y for one in series for mark in one.marks]
        # With room to spare, or the least wobble would fill the chart.
        room = (
            [] if form == "percent" else [max(min(values_drawn) - 0.05, 0), min(max(values_drawn) + 0.05, 1)]
        )
        y = charts.axis(values_drawn + room, percent=form == "percent", zero=form == "percent")
        drawn.append(Chart(title=f"Median {name}", x=periods.axis(), y=y, series=series))
    return drawn, table
