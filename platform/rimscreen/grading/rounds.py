"""How a round starts. It leaves any result standing. The caller holds the study's lock."""

import random
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.events import Actor, record
from rimscreen.core.database import now
from rimscreen.grading import drafts, referrals
from rimscreen.grading.closing import close_by_model
from rimscreen.grading.evidence import Evidence, evidence_of_each
from rimscreen.grading.protocols import Rules, cleared_for_triage, rules_in_force
from rimscreen.records import follow_ups
from rimscreen.records.tables.follow_up import LookBack
from rimscreen.records.tables.grading import Flag, Grade, Grading, Review
from rimscreen.records.tables.studies import EYES, Placement, Round, Study

HEAD_START = timedelta(days=2)  # in the queue, at a risk of 1

chance = random.SystemRandom()  # forked processes must not draw the same sample


def start_rounds(
    db: Session, actor: Actor, due: dict[Study, list[int]], look_back: LookBack | None = None
) -> None:
    """Each study's, pinned to its placements. First rounds take a fixed number of queries between them."""
    rules, homes = rules_in_force(db), _graded_homes(db, list(due))
    evidence = evidence_of_each(db, [study.id for study in due])
    cleared, double = cleared_for_triage(db, rules), rules.model_copy(update={"name": "double"})
    for study, placement_ids in due.items():
        known = evidence[study.id]
        its_rules = double if rules.name == "triage" and not known.read_by <= cleared else rules
        _start_round(db, actor, study, placement_ids, look_back, its_rules, known, homes[study.id])


def _start_round(
    db: Session,
    actor: Actor,
    study: Study,
    placement_ids: list[int],
    look_back: LookBack | None,
    rules: Rules,
    evidence: Evidence,
    homes: set[int],
) -> None:
    cut_short = end_waiting(db, [study.id]) if study.round_number else []
    for_new_photographs = look_back is None
    if for_new_photographs and study.round_number:
        if _gained_a_photograph(db, study, placement_ids):
            referrals.heed_new_photographs(db, actor, study)
        look_back = next((db.get(LookBack, one.look_back_id) for one in cut_short if one.look_back_id), None)
    study.round_number += 1
    db.add(Round(study_id=study.id, number=study.round_number, placement_ids=placement_ids))
    record(db, actor, "round_started", study.id, round=study.round_number)

    doubtful = evidence.doubtful or study.outcome == "refer" or _was_ever_suspected(db, homes)
    pressing = evidence.raised_pressure and study.outcome is None  # its referral waits for this round
    low_risk = (
        not (doubtful or pressing) and evidence.scored == set(EYES) and evidence.risk < rules.triage_risk
    )
    awaited = bool(homes) and follow_ups.current(db, study.id) is not None  # which only a person may end
    triaged = rules.name == "triage" and low_risk and look_back is None and not awaited
    sampled = chance.random() < rules.sample_rate
    # The sample mixes with the high risks, so that coming early does not give a risk away.
    lead = 0 if rules.name == "silent" else max(evidence.risk, chance.random() if sampled else 0)
    due_at = now() + timedelta(days=rules.deadline_days)
    turn_at = now() - lead * HEAD_START if for_new_photographs else due_at  # today's patients go first
    grading = Grading(
        study_id=study.id,
        round_number=study.round_number,
        analysis_ids=evidence.analysis_ids,
        protocol=rules.name,
        model_first=rules.model_first and look_back is None,
        stage="primary",
        waits=True,
        doubtful=doubtful,
        sample_rate=rules.sample_rate,
        sampled=sampled,
        first_chance=rules.sample_rate if triaged else 1,
        urgent=pressing
        or any(one.urgent for one in cut_short)
        or (for_new_photographs and _was_urgent(db, homes)),
        due_at=min([due_at, *(one.due_at for one in cut_short)]),
        turn_at=min([turn_at, *(one.turn_at for one in cut_short)]),
        look_back_id=look_back and look_back.id,
        barred_id=look_back and look_back.grader_id,
    )
    db.add(grading)
    if triaged and not sampled:
        grading.second_chance = rules.sample_rate
        close_by_model(db, actor, study, grading)


def end_waiting(db: Session, study_ids: list[int]) -> list[Grading]:
    """Takes the studies out of the queue, so that any grade still to come is refused."""
    gradings = list(db.scalars(sa.select(Grading).where(Grading.study_id.in_(study_ids), Grading.waits)))
    for grading in gradings:
        grading.stage, grading.waits, grading.leased_until = "stale", False, None
    drafts.close(db, Review.study_id.in_(study_ids))
    held = sa.update(Review).where(Review.study_id.in_(study_ids), Review.state == "open")
    db.execute(held.values(state="stale", ended_at=now()))
    return gradings


def _gained_a_photograph(db: Session, study: Study, placement_ids: list[int]) -> bool:
    last = sa.select(Round.placement_ids).filter_by(study_id=study.id, number=study.round_number)
    before, after = (
        set(db.scalars(sa.select(Placement.photograph_id).where(Placement.id.in_(ids))))
        for ids in (db.scalars(last).one(), placement_ids)
    )
    return bool(after - before)


def _graded_homes(db: Session, studies: list[Study]) -> dict[int, set[int]]:
    """What graders saw follows a photograph, so these are all the studies where they may have seen one."""
    ever = aliased(Placement)
    homes: dict[int, set[int]] = {study.id: set() for study in studies}
    for study_id, home in db.execute(
        sa.select(Placement.study_id, ever.study_id)
        .join(ever, ever.photograph_id == Placement.photograph_id)
        .where(Placement.study_id.in_(homes), Placement.replaced_at.is_(None))
    ):
        homes[study_id].add(home)
    unseen = [study.id for study in studies if not study.round_number and homes[study.id] == {study.id}]
    return homes | {study_id: set() for study_id in unseen}


def _was_urgent(db: Session, homes: set[int]) -> bool:
    return bool(homes and db.scalar(sa.select(sa.exists().where(Grade.study_id.in_(homes), Grade.urgent))))


def _was_ever_suspected(db: Session, homes: set[int]) -> bool:
    """A new round must not let one reader, or the model, overrule what a grader saw in an earlier one."""
    if not homes:
        return False
    impressions = db.scalars(sa.select(Review.impression).where(Review.study_id.in_(homes)))
    referred = sa.exists().where(Grade.study_id.in_(homes), Grade.outcome == "refer")
    flagged = sa.exists().where(Flag.study_id.in_(homes))
    return any("refer" in impression.values() for impression in impressions if impression) or bool(
        db.scalar(sa.select(referred | flagged))
    )
