"""Is the model sound?"""

from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from rimscreen.core.formats import counted
from rimscreen.reports import charts
from rimscreen.reports.document import (
    Cell,
    Chart,
    DataPoint,
    Figure,
    ReportBody,
    ReportFinding,
    ReportTable,
    Section,
    Series,
)
from rimscreen.reports.drift import drift_section
from rimscreen.reports.frames import NONE, Array, Frame, pick, places
from rimscreen.reports.readings import NO_REFER, REFER, Readings, readings_of
from rimscreen.reports.scores import highest, scores_of, split, versions_in
from rimscreen.reports.selection import Selection
from rimscreen.reports.shapes import BAD, NEUTRAL
from rimscreen.reports.statistics import Estimate, Roc, Sample, roc, share

THRESHOLDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
ROC_STEPS = np.unique(np.concatenate([np.linspace(0, 0.1, 41), np.linspace(0.1, 1, 46)]).round(4))


@dataclass(frozen=True)
class Reference:
    """What the model is judged against, for each round."""

    verdicts: Array
    sample: Sample
    unseen: float


@dataclass(frozen=True)
class Accuracy:
    eyes: int
    referred: int
    roc: Roc | None
    sensitivity: Estimate | None
    specificity: Estimate | None

    @property
    def area(self) -> Estimate | None:
        return self.roc.area if self.roc else None

    def cells(self) -> list[Cell]:
        return [self.eyes, self.referred, self.area, self.sensitivity, self.specificity]


def model_report(db: Session, selection: Selection) -> ReportBody:
    scores = scores_of(db, selection)
    if not len(scores):
        return ReportBody()
    readings = readings_of(db, selection)
    rounds, outcomes = readings.rounds, readings.outcomes()
    # A referral that stands from an earlier round has no eye in this one to pin it on.
    upheld = rounds["referred"] & ~(outcomes == REFER).any(axis=1)
    final = np.flatnonzero(rounds["stands"] & ~upheld)
    scores.columns["round"] = pick(final, places(rounds["study"][final], scores["study"]))
    versions = versions_in(scores)
    judged = {
        name: rows.take((rows["round"] != NONE) & (rows["eye"] != NONE)) for name, rows in versions.items()
    }
    eyes = {name: highest(rows, 2 * rows["round"] + rows["eye"]) for name, rows in judged.items()}

    outcome, impression = _references(readings)
    by_outcome, accuracies = _accuracy_section(
        "outcome",
        "Against the outcome",
        "Each eye's highest risk and its suggestion, against the final grade of that eye. Eyes are weighted "
        "by their chance of a second reading. Graders saw the model before they graded, which flatters it.",
        eyes,
        outcome,
    )
    by_impression, _ = _accuracy_section(
        "impressions",
        "Against impressions",
        "Against the first grader's impression, given before the model was shown. The model cannot have "
        "swayed it, but it is one person's first look, and its mistakes count against the model.",
        eyes,
        impression,
    )
    by_outcome.notes += _unscored(eyes, outcome)
    newest = list(versions)[-1]
    latest = accuracies[newest]
    body = ReportBody(
        figures=[
            Figure(key="version", label="Newest version", format="text", value=newest),
            Figure(key="eyes", label="Eyes judged", format="count", value=latest.eyes),
            Figure(key="area", label="Area under ROC", format="area", value=latest.area),
            Figure(key="sensitivity", label="Sensitivity", format="percent", value=latest.sensitivity),
            Figure(key="specificity", label="Specificity", format="percent", value=latest.specificity),
        ],
        findings=_blind_spots(readings, final),
    )
    body.sections = [
        by_outcome,
        by_impression,
        _thresholds(eyes, outcome),
        drift_section(versions, body.findings),
    ]
    return body


def _references(readings: Readings) -> tuple[Reference, Reference]:
    """The outcome, and the impression."""
    # A look-back does not choose its studies by chance. It may change an outcome, but never a weight.
    drawn = readings.before_look_backs()
    # Where no second reading could happen, the one grade is the best that there is.
    weights = readings.twice().weights[drawn] + (readings.never_twice()[drawn] & (readings.first != NONE))
    impressions = pick(readings.impressions, readings.first[drawn])
    return (
        Reference(
            readings.outcomes(), Sample(readings.rounds["patient"], weights), readings.unseen("second_chance")
        ),
        Reference(impressions, readings.once()[drawn], readings.unseen("first_chance")),
    )


def _accuracy(eyes: Frame, reference: Reference) -> Accuracy:
    verdicts, sample = reference.verdicts[eyes["round"], eyes["eye"]], reference.sample[eyes["round"]]
    rows = np.flatnonzero(
        np.isin(verdicts, (REFER, NO_REFER)) & (sample.weights > 0) & (eyes["risk"] != NONE)
    )
    cases, suggests, sample = verdicts[rows] == REFER, eyes["suggests"][rows], sample[rows]
    return Accuracy(
        eyes=len(rows),
        referred=int(cases.sum()),
        roc=roc(cases, eyes["risk"][rows], sample, reference.unseen),
        sensitivity=share(suggests[cases], sample[cases], reference.unseen),
        specificity=share(~suggests[~cases], sample[~cases]),
    )


def _accuracy_section(
    key: str, title: str, text: str, eyes: dict[str, Frame], reference: Reference
) -> tuple[Section, dict[str, Accuracy]]:
    table = ReportTable.of(
        key,
        "By version and camera",
        version=("Version", "text"),
        camera=("Camera", "text"),
        eyes=("Eyes", "count"),
        referred=("Referred", "count"),
        area=("Area under ROC", "area"),
        sensitivity=("Sensitivity", "percent"),
        specificity=("Specificity", "percent"),
    )
    versions = {name: _accuracy(rows, reference) for name, rows in eyes.items()}
    cameras: dict[str, Accuracy] = {}
    charted = ""
    for name, accuracy in versions.items():
        if accuracy.eyes:
            found = {
                camera: _accuracy(rows, reference) for camera, rows in split(eyes[name], "camera").items()
            }
            charted, cameras = name, {camera: one for camera, one in found.items() if one.eyes}
            for camera, one in cameras.items():
                table.add(name, camera, *one.cells())
            if len(cameras) > 1:
                table.add(name, "All cameras", *accuracy.cells(), style="total")
    if not table.rows:
        return Section(title=title, text="No scored eye has yet been judged in this way."), versions
    drawn = [_roc_chart("ROC by version", versions)]
    drawn += [_roc_chart(f"ROC of {charted} by camera", cameras)] * (len(cameras) > 1)
    points = ReportTable.of(
        f"{key}_roc",
        "ROC by version",
        detail=True,
        version=("Version", "text"),
        specificity=("Specificity", "percent"),
        sensitivity=("Sensitivity", "percent"),
    )
    for name, accuracy in versions.items():
        if accuracy.roc and not accuracy.roc.area.too_few:
            for step, found_share in zip(ROC_STEPS.tolist(), _thinned(accuracy.roc), strict=True):
                points.add(name, 1 - step, found_share)
    tables = [one for one in (table, points) if one.rows]
    section = Section(title=title, text=text, charts=[one for one in drawn if one], tables=tables)
    if not all(one.area and not one.area.too_few for one in (*versions.values(), *cameras.values())):
        section.notes.append("No ROC curve is drawn where there are too few eyes to tell.")
    return section, versions


def _thinned(curve: Roc) -> list[float]:
    return [float(value) for value in np.interp(ROC_STEPS, curve.false_positives, curve.true_positives)]


def _roc_chart(title: str, accuracies: dict[str, Accuracy]) -> Chart | None:
    series = [charts.line("", NEUTRAL, [0, 1], [0, 1], dashed=True)]
    for number, (name, one) in enumerate(accuracies.items()):
        if one.roc and not one.roc.area.too_few and one.sensitivity and one.specificity:
            tint, as_set = (
                charts.colour(number),
                DataPoint(x=1 - one.specificity.value, y=one.sensitivity.value),
            )
            series.append(charts.line(name, tint, [0, *ROC_STEPS], [0, *_thinned(one.roc)]))
            series.append(Series(name="", kind="dots", colour=tint, marks=[as_set]))
    x = charts.axis([1], "Passed eyes that it would refer. A dot is the threshold used.", percent=True)
    y = charts.axis([1], "Sensitivity", percent=True)
    return Chart(title=title, x=x, y=y, series=series) if len(series) > 1 else None


def _unscored(eyes: dict[str, Frame], outcome: Reference) -> list[str]:
    notes = []
    for name, rows in eyes.items():
        unscored = rows.take(rows["risk"] == NONE)
        if len(unscored):
            referred = int((outcome.verdicts[unscored["round"], unscored["eye"]] == REFER).sum())
            left_out = f"{counted(len(unscored), 'eye')} that {name} could not score"
            notes.append(f"Left out: {left_out}, of which graders referred {referred:,}.")
    return notes


def _blind_spots(readings: Readings, final: Array) -> list[ReportFinding]:
    unchecked, read = readings.never_twice()[final], readings.first[final] != NONE
    texts = {
        "closed by the model with no quality sample, so its misses there are unknown and its sensitivity is "
        "overstated": int((unchecked & ~read).sum()),
        "read once with no chance of a second reading, so the outcome there is one grader's": int(
            (unchecked & read).sum()
        ),
    }
    return [
        ReportFinding(tone="warn", text=f"{counted(count, 'study was', 'studies were')} {text}.")
        for text, count in texts.items()
        if count
    ]


def _thresholds(eyes: dict[str, Frame], outcome: Reference) -> Section:
    section = Section(
        title="Other thresholds",
        text="What the model would have suggested for the finished studies, had it referred any with an eye "
        "at or above each risk. Its misses are studies that graders referred, weighted by their chance of a "
        "second reading. Graders are taken to have decided as they did.",
    )
    referred = (outcome.verdicts == REFER).any(axis=1)
    for name, rows in eyes.items():
        studies = highest(rows, rows["round"])
        studies = studies.take(studies["risk"] != NONE)
        if not len(studies):
            continue
        sample = outcome.sample[studies["round"]]
        cases = referred[studies["round"]] & (sample.weights > 0)
        sample, total = sample[cases], float(sample.weights[cases].sum())
        table = ReportTable.of(
            f"thresholds_{name}",
            f"Version {name}",
            threshold=("Refer at a risk of", "text"),
            suggested=("Referrals suggested", "count"),
            share=("Share of studies", "percent"),
            missed=("Referrals missed", "count"),
            caught=("Referrals caught", "percent"),
        )
        choices = [(f"{100 * risk:g}%", studies["risk"] >= risk) for risk in THRESHOLDS]
        choices.append(("As it was set", studies["suggests"]))
        for label, suggests in sorted(choices, key=lambda choice: -choice[1].sum()):
            caught = share(suggests[cases], sample, outcome.unseen)
            missed = caught and caught.scaled(-total, total)
            as_set = suggests is studies["suggests"]
            table.add(
                label,
                int(suggests.sum()),
                float(suggests.mean()),
                missed,
                caught,
                style="total" if as_set else "plain",
            )
        section.tables.append(table)
        if not sample.is_small():
            section.charts.append(_trade_chart(table))
    if not section.tables:
        section.text = "No scored study has an outcome yet."
    return section


def _trade_chart(table: ReportTable) -> Chart:
    marks = [
        DataPoint(x=row.cells["suggested"], y=missed.value, label=row.cells["threshold"])
        for row in table.rows
        if isinstance(missed := row.cells["missed"], Estimate)
    ]
    as_set = [mark for mark, row in zip(marks, table.rows, strict=True) if row.style == "total"]
    series = [
        charts.line("", NEUTRAL, (mark.x for mark in marks), (mark.y for mark in marks)),
        Series(name="", kind="dots", colour=BAD, marks=as_set),
        Series(
            name="", kind="dots", colour=charts.colour(0), marks=[one for one in marks if one not in as_set]
        ),
    ]
    x = charts.axis((mark.x for mark in marks), "Referrals suggested")
    y = charts.axis((np.ceil(1.08 * mark.y) for mark in marks), "Referrals missed")
    return Chart(title=table.title, x=x, y=y, series=series)
