"""Impressions, grades and amendments. A grade, the next stage and the outcome commit together."""

from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.database import Database, lock
from rimscreen.core.problems import Conflict, Forbidden, NotFound
from rimscreen.grading import closing, flags, leases, rules
from rimscreen.grading.decisions import decide, in_force
from rimscreen.grading.eligibility import may_give
from rimscreen.grading.entries import Amendment, EyeEntry, GradeEntry, Impression, both_eyes, outcome_of
from rimscreen.grading.evidence import Evidence, evidence_of
from rimscreen.grading.queries import lock_study
from rimscreen.records.tables.grading import Correction, EyeGrade, Grade, Grading, Review
from rimscreen.records.tables.studies import Study
from rimscreen_models.results import Eye


def give_impression(db: Session, user: User, review_id: int, impression: Impression) -> None:
    study, review = leases.hold(db, user, review_id)
    evidence = evidence_of(db, study.id)
    eyes = both_eyes(impression.eyes, evidence.photographed, evidence.scored)
    verdicts: dict[str, str] = {eye: entry.grade for eye, entry in eyes.items()}
    if review.impression is None:
        leases.note_first_answer(db, user, review)
        review.impression, review.impression_seconds = verdicts, leases.seconds_spent(db, review)
        review.grading.doubtful |= "refer" in verdicts.values()  # even if they then skip it
        record(db, user, "impression_given", study.id, review_id=review.id)
    elif review.impression != verdicts:
        raise Conflict("You have already given an impression. Your grade may differ from it.")


def give_grade(database: Database, user: User, review_id: int, entry: GradeEntry) -> Grade:
    with database.write() as db:
        study, review = leases.lock_review(db, user, review_id)
        reason = leases.why_ended(study, review)
        if reason is None:
            return _grade(db, user, study, review, entry)
        if grade := db.scalar(sa.select(Grade).filter_by(review_id=review.id)):
            if _is_retry(grade, entry):
                return grade
            reason = "You have already given this study another grade. A senior can amend the outcome."
        refusal = leases.refusal_of(db, user, review, entry, reason)
    raise refusal


def amend(db: Session, user: User, study_id: int, amendment: Amendment) -> Grade:
    study = lock_study(db, user, study_id)
    if study.state == "erased":
        raise NotFound("There is no such study.")
    current = (Grading.study_id == study.id) & (Grading.round_number == study.round_number)
    closed = lock(db, Grading, current, Grading.stage == "closed")
    if not closed or study.state != "ready":
        raise Conflict("Only a final outcome can be amended, and this study is still being graded.")
    if amendment.round not in (None, study.round_number):
        raise Conflict("This study's photographs have changed. Look at it again.")
    before = in_force(db, study)
    assert before, "A closed round has a decision."
    if amendment.decision not in (None, before.id):
        by = before.author.name if before.author else "Rimscreen"
        raise Conflict(f"{by} has changed this study's result since you opened it. Look at it again.")
    grade = _new_grade(user, closed[0], evidence_of(db, study.id), amendment.eyes, {})
    grade.stage, grade.note, grade.assisted = "amendment", amendment.reason, True
    stated = "review_months" in amendment.model_fields_set
    grade.review_months = amendment.review_months if stated else before.review_months
    db.add(grade)
    standing = set(before.reasons) - {"pressure"}  # which `decide` puts back while it is raised
    ruling = rules.after_amendment(grade.outcome, standing, amendment.other_disease)
    decide(db, user, study, ruling, closed[0], grade)
    flags.answer_by_amendment(db, user, study.id, amendment.reason)
    closing.note_for_look_back(db, closed[0], grade)
    db.flush()
    return grade


def _grade(db: Session, user: User, study: Study, review: Review, entry: GradeEntry) -> Grade:
    if not may_give(user, review.stage):
        raise Forbidden("Only a senior may arbitrate, and a trainee gives only first grades.")
    grading, evidence = review.grading, evidence_of(db, study.id)
    leases.note_first_answer(db, user, review)
    grade = _new_grade(user, grading, evidence, entry.eyes, review.impression or {})
    grade.review_id, grade.stage, grade.assisted = review.id, review.stage, review.assisted
    grade.urgent, grade.note, grade.review_months = entry.urgent, entry.note or None, entry.review_months
    grade.impression_seconds, grade.seconds = review.impression_seconds, leases.seconds_spent(db, review)
    db.add(grade)
    leases.end(db, user, review, "graded")
    db.flush()
    record(db, user, "grade_given", study.id, review_id=review.id, grade_id=grade.id, stage=grade.stage)
    grading.urgent |= entry.urgent
    flags.raise_flag(db, user, grade)
    if review.stage == "primary":
        grading.supervised = user.trainee
        grading.second_chance = _second_chance(db, grading, grade, evidence)
        grading.stage = rules.after_primary(grading.second_chance, grading.sampled)
    elif review.stage == "secondary":
        grading.stage = rules.after_secondary(closing.primary_of(db, grading).verdicts, grade.verdicts)
    else:
        grading.stage = "closed"
    if grading.stage == "closed":
        closing.close_by_grade(db, user, study, grading, grade)
    return grade


def _new_grade(
    user: User,
    grading: Grading,
    evidence: Evidence,
    entered: Mapping[Eye, EyeEntry],
    impression: Mapping[str, object],
) -> Grade:
    eyes = both_eyes(entered, evidence.photographed, evidence.scored)
    return Grade(
        grading_id=grading.id,
        study_id=grading.study_id,
        grader_id=user.id,
        outcome=outcome_of(eyes),
        analysis_ids=evidence.analysis_ids,
        eyes=[
            EyeGrade(
                eye=eye,
                impression=impression.get(eye),
                verdict=entry.grade,
                reason=entry.reason,
                findings=entry.findings,
            )
            for eye, entry in eyes.items()
        ],
    )


def _second_chance(db: Session, grading: Grading, primary: Grade, evidence: Evidence) -> float:
    if grading.supervised:
        return 1
    if grading.protocol == "single":
        return 0
    if grading.protocol == "silent":  # or the model would choose who is read twice
        return 1
    if grading.first_chance < 1:  # triage's sample, which is read twice like any other sample
        return grading.sample_rate
    answers = {one.verdict for one in primary.eyes} | {one.impression or "no_refer" for one in primary.eyes}
    redrawn_worse = sa.exists().where(
        Correction.study_id == grading.study_id, Correction.suggestion == "refer"
    )
    if (
        answers != {"no_refer"}
        or grading.doubtful
        or evidence.doubtful
        or db.scalar(sa.select(redrawn_worse))
    ):
        return 1
    return grading.sample_rate


def _is_retry(grade: Grade, entry: GradeEntry) -> bool:
    stored = {
        one.eye: EyeEntry(grade=one.verdict, reason=one.reason, findings=one.findings) for one in grade.eyes
    }
    photographed = [eye for eye, one in stored.items() if one.reason != "missing" and eye in entry.eyes]
    again = both_eyes(entry.eyes, photographed, ())
    said = (again, entry.urgent, entry.note or None, entry.review_months)
    return said == (stored, grade.urgent, grade.note, grade.review_months)
