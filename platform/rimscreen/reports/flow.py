"""The flow from files to outcomes. Each file and each study is on exactly one line, so it adds up."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Placement, Study
from rimscreen.reports import charts
from rimscreen.reports.document import Counts, ReportTable, Section
from rimscreen.reports.frames import NONE, Array, Frame, fetch, pick, places, spanning
from rimscreen.reports.selection import Selection
from rimscreen.reports.shapes import ACCENT, BAD, GOOD, NEUTRAL, WARN

LOOSE = {
    "duplicate": "Duplicates",
    "skipped": "Not photographs",
    "refused": "Refused",
    "held": "Held for a manager",
    "accepted": "In no study",
}
RESULTS = ("Scored", "No disc to measure", "Analysis failed", "Not yet analysed")
ENDS = {
    "no_refer": ("No referral", GOOD),
    "refer": ("Refer", BAD),
    "ungradable": ("Ungradable", WARN),
    "grade": ("Waiting for a grade", NEUTRAL),
    "arbitration": ("Waiting for arbitration", NEUTRAL),
    "analysing": ("Being analysed", NEUTRAL),
    "erased": ("Erased before an outcome", NEUTRAL),
}


@dataclass(frozen=True)
class Flow:
    loose: Counter[str]  # the files that are in no study, by status
    results: list[int]  # the photographs, by `RESULTS`
    studies: dict[str, int]  # by `ENDS`
    photographs: dict[str, int]  # likewise
    analyses: int

    @property
    def files(self) -> int:
        return self.loose.total() + sum(self.results)

    def counts(self) -> Counts:
        return Counts(
            photographs=sum(self.results),
            analyses=self.analyses,
            studies=sum(self.studies.values()),
            outcomes={outcome: self.studies[outcome] for outcome in ("refer", "no_refer", "ungradable")},
        )


def flow_of(db: Session, selection: Selection, studies: Frame, arbitrated: Array) -> Flow:
    current = (Placement.photograph_id == Line.photograph_id) & Placement.replaced_at.is_(None)
    accepted = Line.status == "accepted"
    placed = sa.select(Line).join(Placement, current).join(Study).where(accepted, selection.of_any_camera())
    files = fetch(db, placed, photograph=Line.photograph_id, study=Placement.study_id)
    homes = places(studies["id"], files["study"])
    photographs = files["photograph"][homes != NONE]

    loose = sa.select(Line.status).where(selection.loose_lines())
    both = loose.where(~accepted).union_all(loose.where(accepted, ~sa.exists().where(current))).subquery()
    by_status = db.execute(sa.select(both.c.status, sa.func.count()).group_by(both.c.status))

    waiting = [studies.among("state", "erased"), studies.among("state", "analysing"), arbitrated]
    keys = list(ENDS)
    ends = studies.coded("outcome", keys)
    stages = np.select(
        waiting, [keys.index(key) for key in ("erased", "analysing", "arbitration")], keys.index("grade")
    )
    ends = np.where(ends == NONE, stages, ends)

    def by_end(rows: Array) -> dict[str, int]:
        return dict(zip(keys, np.bincount(rows, minlength=len(keys)).tolist(), strict=True))

    results, analyses = _results(db, photographs)
    return Flow(
        Counter(dict(by_status.all())), results, by_end(ends), by_end(ends[homes[homes != NONE]]), analyses
    )


def _results(db: Session, photographs: Array) -> tuple[list[int], int]:
    """By each photograph's latest analysis; and how many analyses they have in all."""
    analyses = fetch(
        db,
        sa.select(Analysis).where(spanning(Analysis.photograph_id, photographs)),
        id=Analysis.id,
        photograph=Analysis.photograph_id,
        unscored=Analysis.suggestion.is_(None),
    )
    analyses = analyses.take(analyses["id"].argsort(kind="stable"))
    results = pick(analyses["unscored"].astype(int), places(analyses["photograph"], photographs))
    failed = fetch(
        db, sa.select(AnalysisJob).where(AnalysisJob.state == "failed"), photograph=AnalysisJob.photograph_id
    )
    results = np.where(results != NONE, results, np.where(np.isin(photographs, failed["photograph"]), 2, 3))
    return np.bincount(results, minlength=len(RESULTS)).tolist(), int(
        np.isin(analyses["photograph"], photographs).sum()
    )


def flow_section(flow: Flow) -> Section:
    photographs, studies = sum(flow.results), sum(flow.studies.values())
    files = ReportTable.of(
        "files",
        "Files",
        step=("What became of them", "text"),
        files=("Files", "count"),
        share=("Share", "percent"),
    )
    files.add("Accepted as photographs", photographs, photographs / (flow.files or 1))
    for name, count in zip(RESULTS, flow.results, strict=True):
        files.add(name, count, count / (flow.files or 1), style="part")
    loose = [(name, flow.loose[key]) for key, name in LOOSE.items() if flow.loose[key] or key != "accepted"]
    for name, count in loose:
        files.add(name, count, count / (flow.files or 1))
    files.add("All files received", flow.files, 1.0 if flow.files else None, style="total")

    outcomes = ReportTable.of(
        "outcomes",
        "Studies",
        step=("Where they stand", "text"),
        photographs=("Photographs", "count"),
        studies=("Studies", "count"),
        share=("Share", "percent"),
    )
    ends = {key: end for key, end in ENDS.items() if flow.studies[key] or key != "erased"}
    for key, (name, _) in ends.items():
        outcomes.add(name, flow.photographs[key], flow.studies[key], flow.studies[key] / (studies or 1))
    outcomes.add("All studies", photographs, studies, 1.0 if studies else None, style="total")
    return Section(
        title="From files to outcomes",
        text="Every file received is on one line, and so is every study. The accepted files are the "
        "studies' photographs.",
        charts=[
            charts.bars("Files", [("Accepted", photographs, ACCENT), *((*one, NEUTRAL) for one in loose)]),
            charts.bars("Studies", [(name, flow.studies[key], tint) for key, (name, tint) in ends.items()]),
        ],
        tables=[files, outcomes],
    )
