"""Are the graders sound?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.formats import counted
from rimscreen.reports import charts
from rimscreen.reports.document import Cell, Figure, ReportBody, ReportFinding, ReportTable, Section, shown
from rimscreen.reports.frames import NONE, Array, pick
from rimscreen.reports.readings import NO_REFER, REFER, VERDICTS, Readings, readings_of
from rimscreen.reports.selection import Selection
from rimscreen.reports.statistics import Estimate, Sample, confusion, is_below, kappa, share
from rimscreen.views import grading_words

ALL = "All graders"
STAGES = ("primary", "secondary", "arbitration", "amendment")
# For eyes with each outcome: what the report calls them, and the least gap from the others that matters.
OUTCOMES = {REFER: ("referred", 0.05), NO_REFER: ("passed", 0.02)}
FALSE_ALARM = 0.01  # the chance that any of a team of equals is named
FEWEST_MISSES = 5  # to tell how many more there are

Graders = dict[int, str]


@dataclass(frozen=True)
class Pairs:
    """Eyes that were read twice. `graders` and `verdicts` have the first reader's, then the second's."""

    graders: Array
    verdicts: Array
    outcomes: Array  # `NONE` until the round closes
    sample: Sample
    unseen: float  # how many unread eyes the most weighty one stands for

    @classmethod
    def of(cls, readings: Readings) -> "Pairs":
        twice = readings.twice()
        grades = np.stack([readings.first, readings.second])
        verdicts = pick(readings.verdicts, grades)
        rounds, eyes = np.nonzero((verdicts != NONE).all(axis=0) & (twice.weights > 0)[:, None])
        graders, outcomes = readings.grades["grader"][grades[:, rounds]], readings.outcomes()[rounds, eyes]
        return cls(
            graders, verdicts[:, rounds, eyes], outcomes, twice[rounds], readings.unseen("second_chance")
        )

    def kappa(self, rows: Array) -> Estimate | None:
        return kappa(self.verdicts[0, rows], self.verdicts[1, rows], len(VERDICTS), self.sample[rows])

    @cached_property
    def overall_kappa(self) -> Estimate | None:
        return self.kappa(np.arange(len(self.outcomes)))

    def agreement(self, whose: Array, outcome: int) -> Estimate | None:
        """`whose` chooses among both readers' grades."""
        readers, rows = np.nonzero(whose & (self.outcomes == outcome))
        return share(self.verdicts[readers, rows] == outcome, self.sample[rows], self.unseen)


def graders_report(db: Session, selection: Selection) -> ReportBody:
    readings = readings_of(db, selection)
    if not len(readings.grades):
        return ReportBody()
    who = sa.select(User.id, User.name).where(User.id.in_(np.unique(readings.grades["grader"]).tolist()))
    graders, pairs, body = dict(db.execute(who.order_by(User.name)).all()), Pairs.of(readings), ReportBody()
    body.sections = [
        _volume(readings, graders, body),
        _between(pairs, body),
        _with_outcome(pairs, graders, body),
        _quality_sample(readings, graders, body),
        _changed_minds(readings, graders),
    ]
    if unchecked := int(readings.never_twice().sum()):
        text = (
            f"{counted(unchecked, 'study', 'studies')} had no chance of a second reading, under single "
            "grading or with no quality sample. Agreement and misses say nothing of those."
        )
        body.findings.append(ReportFinding(tone="warn", text=text))
    return body


def _volume(readings: Readings, graders: Graders, body: ReportBody) -> Section:
    table = ReportTable.of(
        "volume",
        "Grades given",
        grader=("Grader", "text"),
        primary=("First", "count"),
        secondary=("Second", "count"),
        arbitration=("Arbitration", "count"),
        amendment=("Amendment", "count"),
        grades=("All", "count"),
        median_seconds=("Median seconds", "decimal"),
        seconds_90=("90% within, seconds", "decimal"),
    )
    grades = readings.grades
    stages = grades.coded("stage", STAGES)

    def cells(rows: Array) -> list[Cell]:
        seconds = grades["seconds"][rows & (grades["seconds"] != NONE)]
        times = np.quantile(seconds, (0.5, 0.9)).tolist() if len(seconds) else [None, None]
        return [*np.bincount(stages[rows], minlength=len(STAGES)).tolist(), int(rows.sum()), *times]

    for grader, name in graders.items():
        table.add(name, *cells(grades["grader"] == grader))
    table.add(ALL, *cells(np.ones(len(grades), bool)), style="total")
    body.figures += [
        Figure(key="grades", label="Grades", format="count", value=len(grades)),
        Figure(
            key="median_seconds",
            label="Median seconds a study",
            format="decimal",
            value=table.rows[-1].cells["median_seconds"],
        ),
    ]
    return Section(
        title="Volume and time", text="Time runs from opening a study to giving its grade.", tables=[table]
    )


def _between(pairs: Pairs, body: ReportBody) -> Section:
    section = Section(
        title="Agreement between graders",
        text="The first and the blind second grade of each eye. Doubtful studies are all read twice and the "
        "rest only by chance, so each eye is weighted to stand for those like it that were read once. Kappa "
        "is 1 for full agreement, and 0 for no more than chance gives.",
    )
    body.figures.append(Figure(key="kappa", label="Kappa", format="ratio", value=pairs.overall_kappa))
    if not len(pairs.outcomes):
        section.text = "No study has been read twice."
        return section
    first, second = pairs.verdicts
    body.figures.append(
        Figure(
            key="agreed", label="Eyes agreed on", format="percent", value=share(first == second, pairs.sample)
        )
    )
    for key, title, weights in (
        ("read_twice", "Eyes read twice", None),
        ("weighted", "Weighted to all eyes", pairs.sample.weights),
    ):
        table = ReportTable.of(
            key,
            title,
            first=("First grade", "text"),
            no_refer=("Second: no refer", "count"),
            refer=("Refer", "count"),
            ungradable=("Ungradable", "count"),
        )
        for verdict, counts in zip(VERDICTS, confusion(first, second, len(VERDICTS), weights), strict=True):
            table.add(grading_words.VERDICTS[verdict], *counts.tolist())
        section.tables.append(table)
    return section


def _with_outcome(pairs: Pairs, graders: Graders, body: ReportBody) -> Section:
    section = Section(
        title="Agreement with the final outcome",
        text="Of the eyes that were finally referred, or passed, the share that each grader gave the same "
        "grade as first or second reader, weighted. This is not sensitivity or specificity: the outcome "
        "contains the grade being judged, and an eye that everyone missed counts as passed.",
    )
    if not len(pairs.outcomes):
        section.text = "It takes a second reading to judge a grade."
        return section
    table = ReportTable.of(
        "with_outcome",
        "By grader",
        grader=("Grader", "text"),
        eyes=("Eyes read twice", "count"),
        referred=("Agreed on referred eyes", "percent"),
        passed=("Agreed on passed eyes", "percent"),
        kappa=("Kappa with the other reader", "ratio"),
        below=("Below the others on", "text"),
    )
    readers = {grader: name for grader, name in graders.items() if (pairs.graders == grader).any()}
    drawn: dict[int, list[tuple[str, Estimate, bool]]] = {outcome: [] for outcome in OUTCOMES}
    overall = {outcome: pairs.agreement(pairs.graders != NONE, outcome) for outcome in OUTCOMES}
    chance = FALSE_ALARM / (len(readers) * len(OUTCOMES))
    for grader, name in readers.items():
        own, below = pairs.graders == grader, []
        shares = {outcome: pairs.agreement(own, outcome) for outcome in OUTCOMES}
        for outcome, (eyes, margin) in OUTCOMES.items():
            one, team = shares[outcome], overall[outcome]
            if not (one and team):
                continue
            # Nobody gives more than half of the grades, so most need no closer look.
            others = pairs.agreement(~own, outcome) if team.value - one.value > margin / 2 else None
            if others and others.value - one.value > margin and is_below(one, others, chance):
                below.append(f"{eyes} eyes")
                text = (
                    f"Grader {name} agreed with the outcome on {shown(one.value, 'percent')} of {eyes} "
                    f"eyes, against {shown(others.value, 'percent')} for the others."
                )
                text += " The gap is more than chance, but its size is unsure." * one.too_few
                body.findings.append(ReportFinding(tone="bad", text=text, grader=name))
            drawn[outcome].append((name, one, f"{eyes} eyes" in below))
        rows = np.flatnonzero(own.any(axis=0))
        verdict = ", ".join(below).capitalize()
        table.add(
            name, len(rows), *shares.values(), pairs.kappa(rows), verdict, style="alert" if below else "plain"
        )
    table.add(ALL, len(pairs.outcomes), *overall.values(), pairs.overall_kappa, "", style="total")
    section.tables = [table]
    section.charts = [
        charts.forest(f"Agreed on {OUTCOMES[outcome][0]} eyes", drawn[outcome], one)
        for outcome, one in overall.items()
        if one
    ]
    return section


def _quality_sample(readings: Readings, graders: Graders, body: ReportBody) -> Section:
    table = ReportTable.of(
        "misses",
        "By who passed the study",
        grader=("Passed by", "text"),
        sampled=("Sampled", "count"),
        misses=("Misses found", "count"),
        rate=("Miss rate", "percent"),
        unsampled=("Not sampled", "count"),
        unfound=("Likely misses among them", "count"),
    )
    rounds, twice = readings.rounds, readings.twice()
    passed = (rounds["second_chance"] > 0) & (rounds["second_chance"] < 1) & rounds.among("stage", "closed")
    missed, triaged = (readings.outcomes() == REFER).any(axis=1), rounds["first_chance"] < 1
    first_readers = pick(readings.grades["grader"], readings.first)

    def cells(rows: Array) -> list[Cell]:
        sampled = rows & (twice.weights > 0)
        rate, unsampled = (
            share(missed[sampled], twice[sampled]),
            int((rows & ~sampled & rounds["stands"]).sum()),
        )
        unfound = rate and rate.scaled(unsampled)
        if unfound and missed[sampled].sum() < FEWEST_MISSES:
            unfound.too_few = True
        return [int(sampled.sum()), int(missed[sampled].sum()), rate, unsampled, unfound]

    for grader, name in graders.items():
        if (rows := passed & ~triaged & (first_readers == grader)).any():
            table.add(name, *cells(rows))
    if table.rows:
        table.add(ALL, *cells(passed & ~triaged), style="total")
    if (passed & triaged).any():
        table.add("The model, under triage", *cells(passed & triaged), style="total")
    found = int((passed & missed & (twice.weights > 0)).sum())
    body.figures.append(
        Figure(
            key="misses",
            label="Misses found",
            format="count",
            value=found if table.rows else None,
        )
    )
    return Section(
        title="Misses found by the quality sample",
        text="A random sample of the studies that would have closed as normal is read again. A miss is one "
        "that was then referred. The rate tells how many more are likely among those that nobody read "
        "again."
        if table.rows
        else "No study has been closed as normal with a chance of being sampled.",
        tables=[table] * bool(table.rows),
    )


def _changed_minds(readings: Readings, graders: Graders) -> Section:
    table = ReportTable.of(
        "changed",
        "By grader",
        grader=("Grader", "text"),
        eyes=("Eyes with an impression", "count"),
        changed=("Changed", "percent"),
        to_refer=("To refer", "count"),
        from_refer=("From refer", "count"),
        other=("Other changes", "count"),
    )
    # Not of a round that still waits, whose grades an admin who may read it next must not learn.
    ended = readings.rounds.among("stage", "closed", "stale")[readings.grades["round"]]
    grades, eyes = np.nonzero((readings.impressions != NONE) & (readings.verdicts != NONE) & ended[:, None])
    before, after = readings.impressions[grades, eyes], readings.verdicts[grades, eyes]
    whose, sample = (
        readings.grades["grader"][grades],
        Sample.whole(readings.rounds["patient"][readings.grades["round"][grades]]),
    )

    def cells(rows: Array) -> list[Cell]:
        changed = before[rows] != after[rows]
        towards, away = (int((answers[rows][changed] == REFER).sum()) for answers in (after, before))
        return [len(rows), share(changed, sample[rows]), towards, away, int(changed.sum()) - towards - away]

    for grader, name in graders.items():
        if len(rows := np.flatnonzero(whose == grader)):
            table.add(name, *cells(rows))
    table.add(ALL, *cells(np.arange(len(whose))), style="total")
    return Section(
        title="Changes of mind after seeing the model",
        text="Eyes whose grade differs from the impression that the grader gave before the model was shown."
        if len(whose)
        else "No impression was given before the model was shown.",
        tables=[table] * bool(len(whose)),
    )
