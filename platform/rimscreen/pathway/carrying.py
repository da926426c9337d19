"""What becomes of results, referrals, recalls and flags when photographs change studies."""

from collections.abc import Sequence
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor
from rimscreen.grading import concerns
from rimscreen.grading.decisions import decide, in_force, standing_reasons
from rimscreen.grading.rules import Ruling, referring
from rimscreen.pathway import clinical_moves
from rimscreen.records import follow_ups
from rimscreen.records.moves import Move, Moves, Referral
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUp, FollowUpState
from rimscreen.records.tables.grading import Grade
from rimscreen.records.tables.studies import Placement, Study


def carry(db: Session, actor: Actor, moves: Moves, *, merged: bool) -> None:
    """Once the photographs are placed. It notes in `moves` what went with them, so that it can be undone."""
    crossing = [move for move in moves.photographs if move.from_study_id not in (None, move.to_study_id)]
    ways: list[tuple[int | None, int, Move | None]] = [
        *((move.from_study_id, move.to_study_id, move) for move in crossing),
        *((source_id, target_id, None) for source_id, target_id in moves.unphotographed.items()),
    ]
    for study_id in {one for way in ways for one in way[:2] if one}:
        if (found := follow_ups.current(db, study_id)) and found.track == "referral":
            moves.referrals.append(was := Referral.model_validate(found))
            was.reasons = list(standing_reasons(db, db.get_one(Study, study_id)))
    for source_id, target_id, move in ways:
        source, target = db.get_one(Study, source_id), db.get_one(Study, target_id)
        emptied, referral = not _photographs_in(db, source), follow_ups.current(db, source.id)
        if move:
            concerns.follow_photograph(db, actor, move.photograph_id, source.id, target.id, emptied=emptied)
        if emptied and source.id not in moves.clinical_stays:
            clinical_moves.take_along(db, actor, moves, source, target)
        brought = clinical_moves.reasons_brought(db, moves, source, target)
        if emptied and (brought or source.outcome != "refer"):
            same_person = merged or source.patient_id in (None, target.patient_id)
            if referral and _hand_over(db, actor, referral, target, same_person):
                moves.follow_ups[referral.id] = source.id
            elif referral and referral.state in ("to_tell", "withdrawn"):
                moves.withdrawn.append(referral.id)
        if brought and (emptied or (move and _may_be_the_cause(db, source, move))):
            own = standing_reasons(db, target)
            if not own:
                moves.referred_study_ids.append(target.id)
            if not set(brought) <= set(own):
                decide(db, actor, target, referring("moved", {*own, *brought}))
            if referral and referral.priority == "urgent" and (its_own := follow_ups.current(db, target.id)):
                follow_ups.make_urgent(db, actor, its_own)
        if (reasons := standing_reasons(db, target)) and (kept := follow_ups.current(db, target.id)):
            kept.reason = reasons[0]  # whichever of two was kept


def heed_departures(db: Session, actor: Actor, study: Study, photograph_ids: set[int]) -> None:
    """A result lapses when a photograph that it rests on leaves. A referral stands while any is left."""
    decision = in_force(db, study)
    if decision is None or (photograph_ids and photograph_ids >= {p["photograph_id"] for p in decision.pins}):
        return
    if not photograph_ids and "pressure" in decision.reasons and clinical_moves.has_any(db, study.id):
        if decision.pins or decision.reasons != ["pressure"]:  # that reason needs no photograph
            decide(db, actor, study, referring("pressure", ["pressure"]))
        return
    stands = decision.reasons and photograph_ids
    decide(db, actor, study, referring("upheld", decision.reasons) if stands else Ruling("lapsed", None))


def _hand_over(db: Session, actor: Actor, follow_up: FollowUp, target: Study, same_person: bool) -> bool:
    """Whether it goes as it is. What was done for the wrong patient counts for nothing with the right one."""
    rival = follow_ups.current(db, target.id)
    as_it_is = same_person or (follow_up.state == "open" and follow_up.sent_on is None)
    state = follow_up.state if as_it_is else "open"
    wins = rival is None or _progress(follow_up, state) < _progress(rival, rival.state)
    if rival:
        loser, winner = (rival, follow_up) if wins else (follow_up, rival)
        if loser is rival or as_it_is:
            follow_ups.end(db, actor, loser, "replaced")
        if as_it_is and winner.track == "referral":
            winner.priority = "urgent" if loser.priority == "urgent" else winner.priority
            winner.sent_on = winner.sent_on or loser.sent_on
    if as_it_is:
        follow_up.study_id = target.id
        return wins
    follow_ups.end(db, actor, follow_up, "withdrawn")
    if wins:
        fresh = follow_ups.begin(db, actor, target.id, follow_up.track, follow_up.reason, follow_up.priority)
        fresh.sent_on = rival.sent_on if rival else None
    return False


def _progress(follow_up: FollowUp, state: FollowUpState) -> tuple[bool, int]:
    """Of two, a study keeps a referral before a recall, and then the one with more left to do."""
    return follow_up.track == "recall", get_args(FollowUpState).index(state)


def _may_be_the_cause(db: Session, study: Study, move: Move) -> bool:
    """Of the study's referral. It is not if it came unreferred since, or if all graders passed its eye."""
    decision = in_force(db, study)
    assert decision
    eyes = {pin["photograph_id"]: pin["eye"] for pin in decision.pins}
    if move.photograph_id not in eyes:
        return _was_ever_referred(db, move.photograph_id)
    eye = eyes[move.photograph_id]
    if not (eye and decision.grade and decision.reasons == ["glaucoma"]):
        return True
    return {one.verdicts[eye] for one in _grades_beside(db, decision.grade)} != {"no_refer"}


def _was_ever_referred(db: Session, photograph_id: int) -> bool:
    homes = sa.select(Placement.study_id).filter_by(photograph_id=photograph_id)
    referrals = sa.select(Decision.pins).where(Decision.study_id.in_(homes), Decision.outcome == "refer")
    return any(pin["photograph_id"] == photograph_id for pins in db.scalars(referrals) for pin in pins)


def _grades_beside(db: Session, grade: Grade) -> Sequence[Grade]:
    return db.scalars(sa.select(Grade).filter_by(grading_id=grade.grading_id)).all()


def _photographs_in(db: Session, study: Study) -> bool:
    return (
        db.scalar(sa.select(Placement.id).filter_by(study_id=study.id, replaced_at=None).limit(1)) is not None
    )
