"""How a round starts and ends. The caller holds the study's lock."""

import random
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.audit.actions import Actor, record
from rimscreen.audit.tables import EventKind
from rimscreen.database import now
from rimscreen.review.entries import EYES
from rimscreen.review.evidence import evidence_of
from rimscreen.review.protocols import rules_in_force
from rimscreen.review.tables import Decision, Flag, Grade, Grading, Review
from rimscreen.studies.tables import Outcome, Placement, Round, Study

HEAD_START = timedelta(days=2)  # in the queue, at a risk of 1

chance = random.SystemRandom()  # forked processes must not draw the same sample


def start_round(db: Session, actor: Actor, study: Study, placement_ids: list[int]) -> None:
    cut_short = end_waiting(db, [study.id]) if study.round_number else []
    study.round_number += 1
    if study.outcome != "refer":  # which stays in force until a senior withdraws it
        study.outcome = None
    db.add(Round(study_id=study.id, number=study.round_number, placement_ids=placement_ids))
    record(db, actor, "round_started", study.id, round=study.round_number)

    rules, evidence = rules_in_force(db), evidence_of(db, study.id)
    doubtful = evidence.doubtful or _was_ever_suspected(db, study)
    low_risk = not doubtful and evidence.scored == set(EYES) and evidence.risk < rules.triage_risk
    triaged = rules.name == "triage" and low_risk
    sampled = chance.random() < rules.sample_rate
    # The sample mixes with the high risks, so that coming early does not give a risk away.
    lead = max(evidence.risk, chance.random() if sampled else 0)
    grading = Grading(
        study_id=study.id,
        round_number=study.round_number,
        analysis_ids=evidence.analysis_ids,
        protocol=rules.name,
        model_first=rules.model_first,
        stage="primary",
        waits=True,
        doubtful=doubtful,
        sample_rate=rules.sample_rate,
        sampled=sampled,
        first_chance=rules.sample_rate if triaged else 1,
        urgent=any(one.urgent for one in cut_short),
        due_at=min([now() + timedelta(days=rules.deadline_days), *(one.due_at for one in cut_short)]),
        turn_at=min([now() - lead * HEAD_START, *(one.turn_at for one in cut_short)]),
    )
    db.add(grading)
    if triaged and not sampled:
        grading.second_chance = rules.sample_rate
        decide(db, actor, study, grading, "no_refer", None)


def decide(
    db: Session, actor: Actor, study: Study, grading: Grading, outcome: Outcome, grade: Grade | None
) -> None:
    grading.stage, grading.waits, grading.closed_at = "closed", False, grading.closed_at or now()
    study.outcome = outcome
    db.flush()
    basis = grade.stage if grade else "model"
    db.add(
        Decision(
            grading_id=grading.id,
            study_id=study.id,
            grade_id=grade and grade.id,
            basis=basis,
            outcome=outcome,
        )
    )
    kind: EventKind = "outcome_amended" if basis == "amendment" else "outcome_set"
    record(db, actor, kind, study.id, round=grading.round_number, outcome=outcome, basis=basis)


def end_waiting(db: Session, study_ids: list[int]) -> list[Grading]:
    """Takes the studies out of the queue, so that any grade still to come is refused."""
    gradings = list(db.scalars(sa.select(Grading).where(Grading.study_id.in_(study_ids), Grading.waits)))
    for grading in gradings:
        grading.stage, grading.waits, grading.leased_until = "stale", False, None
    held = sa.update(Review).where(Review.study_id.in_(study_ids), Review.state == "open")
    db.execute(held.values(state="stale", ended_at=now()))
    return gradings


def _was_ever_suspected(db: Session, study: Study) -> bool:
    """A new round must not let one reader, or the model, overrule what a grader saw in an earlier one."""
    # Suspicion follows a photograph, so every study that has held one of these counts.
    photographs = sa.select(Placement.photograph_id).filter_by(study_id=study.id, replaced_at=None)
    homes = set(db.scalars(sa.select(Placement.study_id).where(Placement.photograph_id.in_(photographs))))
    if study.round_number == 1 and homes == {study.id}:
        return False
    impressions = db.scalars(sa.select(Review.impression).where(Review.study_id.in_(homes)))
    referred = sa.exists().where(Grade.study_id.in_(homes), Grade.outcome == "refer")
    flagged = sa.exists().where(Flag.study_id.in_(homes))
    return (
        any("refer" in impression.values() for impression in impressions if impression)
        or study.outcome == "refer"
        or bool(db.scalar(sa.select(referred | flagged)))
    )
