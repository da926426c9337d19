"""What became of the referrals, and how often graders and the model were right by the hospital's answer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.formats import counted
from rimscreen.records import diagnoses
from rimscreen.records.diagnoses import CONDITIONS
from rimscreen.records.results import Pin
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import Diagnosis, FollowUp
from rimscreen.records.tables.grading import EyeGrade
from rimscreen.records.tables.studies import EYES, Study
from rimscreen.reports import charts
from rimscreen.reports.document import Cell, ReportTable, Section
from rimscreen.reports.frames import NONE, Array, Frame, days, fetch, pick, places
from rimscreen.reports.readings import PATIENT
from rimscreen.reports.selection import Selection
from rimscreen.reports.shapes import ACCENT, BAD, GOOD, NEUTRAL, WARN
from rimscreen.reports.statistics import Sample, share

RANKS = {condition: rank for rank, condition in enumerate(CONDITIONS)}
GLAUCOMA, SUSPECT, NOT_EXAMINED = RANKS["glaucoma"], RANKS["suspect"], RANKS["not_examined"]
TINTS = {"glaucoma": BAD, "normal": GOOD, "not_examined": NEUTRAL}
PASSED, REFERRED = 0, 1
IDS_A_QUERY = 5000


def hospital_sections(db: Session, selection: Selection, screened: Frame) -> list[Section]:
    """`screened` are the studies that have an outcome."""
    standing = diagnoses.standing().subquery()
    eyes = fetch(
        db,
        sa.select(Study).join(standing, standing.c.study_id == Study.id).where(selection.studies()),
        study=Study.id,
        patient=PATIENT,
        eye=standing.c.eye,
        condition=standing.c.condition,
    )
    eyes.columns["found"] = eyes.coded("condition", list(CONDITIONS))
    referrals = _referrals(db, selection, eyes)
    if not len(referrals):
        return []
    return [_attendance(referrals), _cases(referrals, screened), *([_values(db, eyes)] if len(eyes) else [])]


def _referrals(db: Session, selection: Selection, eyes: Frame) -> Frame:
    """One for each study: the one that stands, unless another was attended."""
    referrals = fetch(
        db,
        sa.select(FollowUp).join(Study).where(selection.studies(), FollowUp.track == "referral"),
        id=FollowUp.id,
        study=FollowUp.study_id,
        patient=PATIENT,
        sent=days(db, FollowUp.sent_on),
        attended=days(db, FollowUp.attended_on),
        stands=FollowUp.ended_at.is_(None),
        urgent=FollowUp.priority == "urgent",
        closed=FollowUp.state == "closed",
    )
    # The gravest diagnosis of a study's eyes stands for it.
    eyes = eyes.take((-eyes["found"]).argsort(kind="stable"))
    referrals.columns["found"] = pick(eyes["found"], places(eyes["study"], referrals["study"]))
    dated = referrals["attended"] != NONE
    referrals.columns["came"] = dated | (referrals["found"] != NONE)
    referrals = referrals.take(np.lexsort((referrals["id"], referrals["stands"], dated)))
    last = places(referrals["study"], referrals["study"]) == np.arange(len(referrals))
    return referrals.take(last & (referrals["stands"] | referrals["came"]))


def _attendance(referrals: Frame) -> Section:
    table = ReportTable.of(
        "attendance",
        "By priority",
        priority=("Priority", "text"),
        referred=("Referred", "count"),
        sent=("Sent", "count"),
        attended=("Attended", "count"),
        closed=("Closed instead", "count"),
        share=("Attended, of those sent", "percent"),
        median_days=("Median days", "decimal"),
        days_90=("90% within, days", "decimal"),
    )

    def cells(some: Frame) -> list[Cell]:
        came = some["came"]
        sent = came | (some["sent"] != NONE)
        timed = (some["sent"] != NONE) & (some["attended"] >= some["sent"])
        waits = (some["attended"] - some["sent"])[timed]
        counts = [len(some), *(int(rows.sum()) for rows in (sent, came, some["closed"] & ~came))]
        quantiles = [float(np.quantile(waits, one)) if len(waits) else None for one in (0.5, 0.9)]
        return [*counts, share(came[sent], Sample.whole(some["patient"][sent])), *quantiles]

    for name, rows in (("Urgent", referrals["urgent"]), ("Routine", ~referrals["urgent"])):
        table.add(name, *cells(referrals.take(rows)))
    table.add("All referrals", *cells(referrals), style="total")
    return Section(
        title="Referrals sent and attended",
        text="The days are from sending a referral to its attendance. Those who still wait are not in them, "
        "and count as not attended, so recent months look both quicker and less complete than they will.",
        tables=[table],
        notes=["A referral that was attended counts as sent. One withdrawn before that is left out."],
    )


def _cases(referrals: Frame, screened: Frame) -> Section:
    found = referrals["found"][referrals["came"]]
    sample = Sample.whole(referrals["patient"][referrals["came"]])
    known = found != NONE
    section = Section(
        title="Cases found",
        text="Each attended referral counts once, by the graver diagnosis of its two eyes.",
    )
    if not known.any():
        section.text = "No diagnosis has been recorded yet. Failsafe takes the hospital's answers."
        return section
    table = ReportTable.of(
        "diagnoses",
        "The hospital's diagnoses",
        diagnosis=("Diagnosis", "text"),
        studies=("Referrals", "count"),
        share=("Share", "percent"),
    )
    bars = []
    for number, (condition, name) in enumerate(CONDITIONS.items()):
        count = int((found == number).sum())
        table.add(name, count, share(found[known] == number, sample[known]))
        bars.append((name, count, TINTS.get(condition, WARN)))
    table.add("All with a diagnosis", int(known.sum()), 1.0, style="total")
    if lacking := int((~known).sum()):
        section.notes.append(
            f"{counted(lacking, 'attended referral has', 'attended referrals have')} none yet."
        )
        bars.append(("No diagnosis yet", lacking, ACCENT))

    patients = np.unique(screened["patient"])
    cases = np.isin(patients, referrals["patient"][referrals["found"] == GLAUCOMA])
    yields = ReportTable.of(
        "cases",
        "Patients found to have glaucoma",
        patients=("Patients", "text"),
        screened=("Screened", "count"),
        cases=("Cases found", "count"),
        share=("Share", "percent"),
    )
    yields.add("With an outcome", len(patients), int(cases.sum()), share(cases, Sample.whole(patients)))
    section.charts, section.tables = [charts.bars("Attended referrals", bars)], [table, yields]
    return section


def _values(db: Session, eyes: Frame) -> Section:
    eyes = eyes.take(eyes["found"] != NOT_EXAMINED)
    table = ReportTable.of(
        "predictive_values",
        "Eyes that the hospital examined",
        eyes_of=("Eyes that", "text"),
        eyes=("Eyes", "count"),
        cases=("With glaucoma", "count"),
        glaucoma=("Share with glaucoma", "percent"),
        or_suspect=("Glaucoma or suspect", "percent"),
    )
    graders, model = _verdicts(db, eyes)
    for name, rows in (
        ("Graders referred", graders == REFERRED),
        ("The model would refer", model == REFERRED),
        ("Graders passed, in a referred patient", graders == PASSED),
        ("The model would pass, in a referred patient", model == PASSED),
    ):
        found, sample = eyes["found"][rows], Sample.whole(eyes["patient"][rows])
        shares = [share(found <= gravest, sample) for gravest in (GLAUCOMA, SUSPECT)]
        table.add(name, len(found), int((found == GLAUCOMA).sum()), *shares)
    return Section(
        title="Predictive value of graders and of the model",
        text="Only the referred reach a hospital. So these figures cannot show the cases that screening "
        "missed, and give neither sensitivity nor specificity. The model's look better than they would if it "
        "referred alone, since graders have already turned away many of its false alarms.",
        tables=[table],
        notes=[
            "The first two rows are the positive predictive values. Each eye is judged by its grade, and by "
            "the model's uncorrected suggestion, as they stood before the hospital answered."
        ],
    )


def _verdicts(db: Session, eyes: Frame) -> tuple[Array, Array]:
    """The graders' and the model's on each eye: `REFERRED`, `PASSED`, or `NONE` if they gave neither."""
    graders: dict[tuple[int, str], str] = {}
    model: dict[tuple[int, str | None], set[str | None]] = defaultdict(set)
    ids = np.unique(eyes["study"]).tolist()
    for start in range(0, len(ids), IDS_A_QUERY):
        decisions = _before_the_answer(db, ids[start : start + IDS_A_QUERY])
        studies = {grade_id: study_id for study_id, (grade_id, _) in decisions.items() if grade_id}
        grades = sa.select(EyeGrade.grade_id, EyeGrade.eye, EyeGrade.verdict)
        for grade_id, eye, verdict in db.execute(grades.where(EyeGrade.grade_id.in_(studies))):
            graders[studies[grade_id], eye] = verdict
        pins = [(study_id, pin) for study_id, (_, pinned) in decisions.items() for pin in pinned]
        read = Analysis.id.in_({pin["analysis_id"] for _, pin in pins})
        suggestions: dict[int | None, str | None] = dict(
            db.execute(sa.select(Analysis.id, Analysis.suggestion).where(read)).all()
        )
        for study_id, pin in pins:
            # Without a correction, its own figures are the model's for the eye that it was later put in.
            own = None if pin["correction_id"] else pin.get("assessment")
            model[study_id, pin["eye"]].add(own["suggestion"] if own else suggestions.get(pin["analysis_id"]))

    def coded(said: set[str | None]) -> int:
        return REFERRED if "refer" in said else PASSED if "no_refer" in said else NONE

    sides = list(EYES)
    keys = [
        (one, sides[eye]) for one, eye in zip(eyes["study"].tolist(), eyes.coded("eye", sides), strict=True)
    ]
    return np.array([coded({graders.get(key)}) for key in keys]), np.array(
        [coded(model[key]) for key in keys]
    )


def _before_the_answer(db: Session, study_ids: list[int]) -> dict[int, tuple[int | None, Sequence[Pin]]]:
    """Each study's grade and pins. A later amendment may have been made in the light of the diagnosis."""
    answered = sa.select(sa.func.min(Diagnosis.created_at)).join(FollowUp)
    answered = answered.where(FollowUp.study_id == Decision.study_id)
    earlier = sa.select(Decision.study_id, Decision.grade_id, Decision.pins).where(
        Decision.study_id.in_(study_ids), Decision.created_at <= answered.scalar_subquery()
    )
    # The last that rests on a grade, if any does.
    ordered = earlier.order_by(Decision.grade_id.is_not(None), Decision.id)
    return {study_id: (grade_id, cast(list[Pin], pins)) for study_id, grade_id, pins in db.execute(ordered)}
