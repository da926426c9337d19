"""The graders' work on the chosen studies, and what each reading stands for."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.tables.grading import EyeGrade, Grade, Grading, Verdict
from rimscreen.records.tables.studies import EYES, Study
from rimscreen.reports.frames import NONE, Array, Frame, days, fetch, local_days, pick, places
from rimscreen.reports.selection import Selection
from rimscreen.reports.statistics import Sample

VERDICTS: tuple[Verdict, ...] = ("no_refer", "refer", "ungradable")
NO_REFER, REFER, UNGRADABLE = range(3)

# An unidentified study is a patient of its own.
PATIENT = sa.func.coalesce(Study.patient_id + Study.patient_id, Study.id + Study.id + sa.literal_column("1"))


def dated_studies(db: Session, which: sa.ColumnElement[bool], **columns: object) -> Frame:
    """With the `day` of each one's visit, or of its upload if it has no date."""
    studies = fetch(
        db,
        sa.select(Study).where(which),
        day=sa.func.coalesce(days(db, Study.visit_date), days(db, Study.created_at)),
        undated=Study.visit_date.is_(None),
        **columns,
    )
    studies["day"][studies["undated"]] = local_days(studies["day"][studies["undated"]])
    return studies


@dataclass(frozen=True)
class Readings:
    rounds: Frame
    grades: Frame  # in the order given, each with its `round`'s row
    # For each grade, the right and the left eye. `NONE` where there was no eye to see, or no answer.
    verdicts: Array
    impressions: Array  # only those given before the model was shown
    # For each round, the row of its grade, or `NONE`.
    first: Array
    second: Array
    deciding: Array

    def outcomes(self) -> Array:
        """For each round, the final verdict on each eye."""
        return pick(self.verdicts, self.deciding)

    def twice(self) -> Sample:
        """Rounds that were read twice stand for all that could have been. The others weigh nothing."""
        return self._by("second_chance", self.second != NONE)

    def once(self) -> Sample:
        return self._by("first_chance", self.first != NONE)

    def never_twice(self) -> Array:
        """Rounds that had no chance of a second reading, and for which no other can stand."""
        return np.asarray(self.rounds["second_chance"] == 0)

    def before_look_backs(self) -> Array:
        """For each round, the row of its study's latest finished round that was no look-back."""
        rows = np.flatnonzero(self.rounds.among("stage", "closed") & ~self.rounds["looks_back"])
        rows = rows[self.rounds["id"][rows].argsort()]
        found = pick(rows, places(self.rounds["study"][rows], self.rounds["study"]))
        return np.where(self.rounds["looks_back"] & (found != NONE), found, np.arange(len(found)))

    def unseen(self, chance: str) -> float:
        """How many unread rounds one round in the thinnest sample stands for."""
        chances = self.rounds[chance]
        return float(1 / chances[chances > 0].min(initial=1) - 1)

    def _by(self, chance: str, read: Array) -> Sample:
        weights = np.zeros(len(read))
        np.divide(1, self.rounds[chance], out=weights, where=read & (self.rounds[chance] > 0))
        return Sample(self.rounds["patient"], weights)


def readings_of(db: Session, selection: Selection) -> Readings:
    # In this order, so that whatever commits meanwhile, a closed round has its grades and a grade its eyes.
    rounds = fetch(
        db,
        sa.select(Grading).join(Study).where(selection.studies()),
        id=Grading.id,
        study=Grading.study_id,
        patient=PATIENT,
        first_chance=Grading.first_chance,
        second_chance=Grading.second_chance,
        stage=Grading.stage,
        looks_back=Grading.look_back_id.is_not(None),
        decided=Study.outcome.is_not(None),
        referred=Study.outcome == "refer",
    )
    # A study's last finished round stands while it is graded again.
    closed = np.flatnonzero(rounds.among("stage", "closed") & rounds["decided"])
    closed = closed[rounds["id"][closed].argsort()]
    rounds.columns["stands"] = pick(closed, places(rounds["study"][closed], rounds["study"])) == np.arange(
        len(rounds)
    )
    chosen = sa.select(Grade).join(Study, Study.id == Grade.study_id).where(selection.of_any_camera())
    grades = fetch(
        db,
        chosen,
        id=Grade.id,
        grading=Grade.grading_id,
        grader=Grade.grader_id,
        seconds=Grade.seconds,
        stage=Grade.stage,
        assisted=Grade.assisted,
    )
    grades.columns["round"] = places(rounds["id"], grades["grading"])
    grades = grades.take(np.flatnonzero(grades["round"] != NONE))
    grades = grades.take(grades["id"].argsort())
    verdicts, impressions = _answers(db, chosen, grades)
    impressions[grades["assisted"]] = NONE

    def last(rows: Array) -> Array:
        found = np.flatnonzero(rows)
        return pick(found, places(grades["round"][found], np.arange(len(rounds))))

    return Readings(
        rounds=rounds,
        grades=grades,
        verdicts=verdicts,
        impressions=impressions,
        first=last(grades.among("stage", "primary")),
        second=last(grades.among("stage", "secondary")),
        deciding=last(rounds.among("stage", "closed")[grades["round"]]),
    )


def _answers(db: Session, chosen: sa.Select[Grade], grades: Frame) -> tuple[Array, Array]:
    # Nearly every eye is passed from first sight to last, so only the others are fetched.
    passed = (EyeGrade.verdict == "no_refer") & EyeGrade.impression.is_not_distinct_from("no_refer")
    eyes = fetch(
        db,
        chosen.join(EyeGrade).where(~passed),
        grade=EyeGrade.grade_id,
        eye=EyeGrade.eye,
        verdict=EyeGrade.verdict,
        impression=EyeGrade.impression,
        missing=EyeGrade.reason == "missing",
    )
    eyes.columns["row"] = places(grades["id"], eyes["grade"])
    eyes = eyes.take(eyes["row"] != NONE)
    verdicts, impressions = np.full((2, len(grades), 2), NO_REFER, np.int8)
    for answers, name in ((verdicts, "verdict"), (impressions, "impression")):
        given = np.where(eyes["missing"], NONE, eyes.coded(name, VERDICTS))
        answers[eyes["row"], eyes.coded("eye", list(EYES))] = given
    return verdicts, impressions
