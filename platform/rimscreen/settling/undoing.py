"""Putting photographs back where they were before a change."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.problems import Conflict
from rimscreen.grading.decisions import decide, standing_reasons
from rimscreen.grading.rules import Ruling
from rimscreen.intake.actions import point_repeats_at
from rimscreen.intake.arrivals import Arrival
from rimscreen.pathway import clinical_moves
from rimscreen.pathway.placing import note_moves, placement_of, placements_in, refresh
from rimscreen.records import diagnoses, follow_ups, letters, register
from rimscreen.records.moves import Moves, Referral
from rimscreen.records.people import Person, take_back
from rimscreen.records.research import heed_opt_outs
from rimscreen.records.tables.changes import Change, Mistake
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Grade
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import queries
from rimscreen.settling.mover import Mover

OVERTAKEN = "A later change has moved the same photographs or patients. Undo that one first."
ERASED = "The change concerns a patient who has been erased, so it cannot be undone."


def undo(db: Session, user: User, change_id: int) -> None:
    change = queries.get(db, user, Change, change_id)
    merged = Patient.id.in_([change.patient_id, change.details.get("into_patient_id")])
    lock_registers(db, {change.site_id, *db.scalars(sa.select(Patient.site_id).where(merged))})
    db.refresh(change)
    if change.undone_at:
        raise Conflict("The change has already been undone.")
    moves = Moves.model_validate(change.details)
    _check(db, change, moves)
    borrowed = [study_id for study_id in moves.referred_study_ids if _only_borrowed(db, study_id, change)]

    mover = Mover(db, user, Moves(clinical_stays=[move.to_study_id for move in moves.photographs]))
    for move in moves.photographs:
        if move.from_study_id is None:
            mover.take_out(move.photograph_id)
            continue
        home = db.get_one(Study, move.from_study_id)
        mover.move(move.photograph_id, home, move.eye, move.eye_source)
        if home.retake_of_id == move.to_study_id:
            home.retake_of_id = None
        home.stands_alone |= change.kind == "retake"
    mover.touched |= clinical_moves.put_back(db, user, moves, mover.moves)
    _take_back_details(db, change, moves)
    if change.kind == "merge":
        _unmerge(db, mover, change, moves)
    _return_follow_ups(db, change, moves, borrowed)
    if change.line_id:
        line = db.get_one(Line, change.line_id)
        line.status, line.photograph_id = "held", None
        line.reason_code, line.reason = None, change.held_for
        point_repeats_at(db, line)
    db.execute(sa.update(Mistake).filter_by(change_id=change.id).values(settled_at=None, change_id=None))
    change.undone_at = now()
    record(db, user, "change_undone", change_id=change.id)
    note_moves(db, user, change, mover.moves)
    for study in (db.get_one(Study, study_id) for study_id in borrowed):
        if study.outcome == "refer":
            decide(db, user, study, Ruling("lapsed", None))
    # One that went along may stand in for another, so it can leave only once that is back.
    for referral in sorted(moves.referrals, key=lambda one: one.id in moves.follow_ups):
        _bring_back(db, user, change, moves, referral)
    for referral in moves.referrals:
        _restore(db, user, change, referral)
    for study_id in borrowed:
        if (lent := follow_ups.current(db, study_id)) and lent.reason != "ungradable":
            follow_ups.end(db, user, lent, "withdrawn")
    if change.kind == "merge":  # nobody can tell whose eyes the hospital examined in the other's name
        for study_id in {*borrowed, *db.scalars(sa.select(Study.id).filter_by(patient_id=change.patient_id))}:
            diagnoses.take_back(db, user, study_id, change.created_at)
    refresh(db, user, Study.id.in_(mover.touched))
    heed_opt_outs(db, Study.id.in_(mover.touched))


def _take_back_details(db: Session, change: Change, moves: Moves) -> None:
    """Or the wrong patient would keep the name and birth date that a file or a merged record gave them."""
    for patient_id, columns in moves.filled.items():
        patient = db.get_one(Patient, patient_id)
        if change.patient_id:
            take_back(patient, Person.of(db.get_one(Patient, change.patient_id)), columns)
        elif change.line_id:
            take_back(patient, Arrival.model_validate(db.get_one(Line, change.line_id).held).person, columns)


def _return_follow_ups(db: Session, change: Change, moves: Moves, borrowed: list[int]) -> None:
    """Each that went along goes home as it is, unless something has been done about it since."""
    for follow_up_id, home_id in moves.follow_ups.items():
        follow_up = db.get_one(FollowUp, follow_up_id)
        is_lent = follow_up.study_id in borrowed or db.get_one(Study, follow_up.study_id).outcome != "refer"
        untouched = follow_up.ended_at is None and follow_up.since <= change.created_at
        if (
            is_lent
            and untouched
            and not _done_since(db, change, follow_up)
            and follow_ups.current(db, home_id) is None
        ):
            follow_up.study_id = home_id


def _done_since(db: Session, change: Change, follow_up: FollowUp) -> set[str]:
    """The steps that people took while they had it as the other patient's."""
    taken = sa.select(FollowUpStep.step).filter_by(follow_up_id=follow_up.id)
    steps = db.scalars(taken.where(FollowUpStep.created_at > change.created_at))
    return {"booked", "sent", "attended", "closed"}.intersection(steps)


def _bring_back(db: Session, user: User, change: Change, moves: Moves, was: Referral) -> None:
    """One that the change ended goes home with its steps and diagnoses, and stands again if it still can."""
    own, present = db.get_one(FollowUp, was.id), follow_ups.current(db, was.study_id)
    untold = own.id in moves.withdrawn and own.state in ("to_tell", "withdrawn")
    if not (own.state == "replaced" or untold) or _done_since(db, change, own):
        return
    own.study_id = was.study_id
    if present is None or present.track != "referral" or _done_since(db, change, present):
        return
    if present.id not in moves.follow_ups and present.created_at < change.created_at:
        return  # another change brought it
    follow_ups.end(db, user, present, "replaced")
    own.state, own.since, own.sent_on, own.due_at = was.state, was.since, was.sent_on, was.due_at
    own.ended_at, own.attended_on = None, was.attended_on
    own.priority = was.priority
    follow_ups.add_step(db, user, own, "restored")
    if present.priority == "urgent":
        follow_ups.make_urgent(db, user, own)
    reasons = standing_reasons(db, db.get_one(Study, was.study_id))
    own.reason = reasons[0] if reasons else was.reason
    if set(reasons) - {was.reason, *was.reasons}:
        follow_ups.reopen(db, user, own)


def _restore(db: Session, user: User, change: Change, was: Referral) -> None:
    """No decision brings back a referral for ungradable eyes that gave way to the other study's."""
    present, study = follow_ups.current(db, was.study_id), db.get_one(Study, was.study_id)
    untouched = not (present and _done_since(db, change, present))
    if present and present.id == was.id and untouched:
        present.sent_on = was.sent_on  # which it may have taken from the other
    if was.reason != "ungradable" or study.outcome == "refer":
        return
    if present and (present.track, present.reason) == ("referral", "ungradable"):
        return
    if present:
        follow_ups.end(db, user, present, "replaced")
    restored = follow_ups.begin(db, user, study.id, "referral", was.reason, was.priority)
    restored.destination = db.get_one(FollowUp, was.id).destination
    restored.sent_on = was.sent_on or (present.sent_on if present and not untouched else None)
    if untouched:
        restored.state, restored.since, restored.due_at = was.state, was.since, was.due_at
        restored.attended_on = was.attended_on


def _owe_again(db: Session, mover: Mover, change: Change, study: Study, kept: Patient) -> None:
    """What was sent, booked or closed in the other's name was not done for this patient."""
    follow_up = follow_ups.current(db, study.id)
    if not (follow_up and (done := _done_since(db, change, follow_up))):
        return
    if "sent" in done if follow_up.sent_on else follow_up.state == "attended":
        theirs = register.study_for(db, study.site_id, kept, study.visit_date)
        mover.touched.add(theirs.id)
        sent = {name: getattr(follow_up, name) for name in ("reason", "priority", "destination", "sent_on")}
        ended = {"state": "to_tell", "since": now(), "ended_at": now()}
        wrong = FollowUp(study_id=theirs.id, track="referral", **sent, **ended)
        follow_ups.add_step(db, mover.user, wrong, "withdrawn")
        follow_up.sent_on = None
    follow_ups.reopen(db, mover.user, follow_up)


def _check(db: Session, change: Change, moves: Moves) -> None:
    if change.line_id and db.get_one(Line, change.line_id).held is None:
        raise Conflict(ERASED)
    for move in moves.photographs:
        home = db.get(Study, move.from_study_id) if move.from_study_id else None
        if db.get_one(Photograph, move.photograph_id).erased or (
            home and home.patient and home.patient.erased_at
        ):
            raise Conflict(ERASED)
        placement = placement_of(db, move.photograph_id)
        if placement and placement.study_id != move.to_study_id:
            raise Conflict(OVERTAKEN)
        if placement is None:
            raise Conflict("The photograph is no longer in any study.")
        if home and home.patient and home.patient.merged_into_id and home.patient_id != change.patient_id:
            raise Conflict(OVERTAKEN)
    if moves.into_patient_id:
        kept = db.get_one(Patient, moves.into_patient_id)
        if kept.erased_at or kept.merged_into_id:
            raise Conflict(ERASED if kept.erased_at else OVERTAKEN)


def _only_borrowed(db: Session, study_id: int, change: Change) -> bool:
    """Whether its referral came with this change, and nothing since could have given it one of its own."""
    if db.scalar(sa.select(Grade.id).filter_by(study_id=study_id, outcome="refer").limit(1)):
        return False
    if clinical_moves.has_own_raised(db, study_id, Moves.model_validate(change.details)):
        return False
    by_a_senior = Decision.basis.in_(["flag", "amendment"]) & (Decision.created_at > change.created_at)
    if db.scalar(sa.select(Decision.id).filter_by(study_id=study_id, outcome="refer").where(by_a_senior)):
        return False
    return all(placement.created_at <= change.created_at for placement in placements_in(db, study_id))


def _unmerge(db: Session, mover: Mover, change: Change, moves: Moves) -> None:
    """What has come since goes to whichever of the two it was sent for."""
    patient = db.get_one(Patient, change.patient_id)
    kept = db.get_one(Patient, moves.into_patient_id)
    patient.merged_into_id = None
    for study_id in moves.study_ids:
        study = db.get_one(Study, study_id)
        study.patient_id = patient.id
        mover.touched.add(study.id)
        letters.heed(db, study.id)
        _owe_again(db, mover, change, study, kept)
    # A visit that leaves may have ended one of the kept patient's recalls.
    mover.touched.update(db.scalars(sa.select(Study.id).filter_by(patient_id=kept.id)))
    went_back = [move.photograph_id for move in moves.photographs]
    visits = _retakes(db, [patient.id, kept.id])
    for placement, study, line in db.execute(
        sa.select(Placement, Study, Line)
        .join(Study, Study.id == Placement.study_id)
        .join(Line, Line.photograph_id == Placement.photograph_id)
        .where(Study.patient_id.in_([patient.id, kept.id]), Line.status == "accepted")
        .where(Placement.replaced_at.is_(None), Placement.created_at > change.created_at)
        .where(Placement.photograph_id.not_in(went_back))
    ).all():
        theirs = line.created_at > change.created_at and _was_sent_for(db, line) is patient
        owner = patient if theirs else kept
        if study.patient_id != owner.id:
            visit = visits.get(placement.photograph_id, study)
            visit.retake_of_id = None
            home = register.study_for(db, visit.site_id, owner, visit.visit_date)
            mover.move(placement.photograph_id, home, placement.eye, placement.eye_source)


def _retakes(db: Session, patient_ids: list[int]) -> dict[int, Study]:
    """For each photograph that went to complete an earlier study, the visit that brought it."""
    brought = sa.select(Placement.photograph_id, Study).join(Placement.study)
    theirs = brought.where(Study.patient_id.in_(patient_ids), Study.retake_of_id.is_not(None))
    return dict(db.execute(theirs).all())


def _was_sent_for(db: Session, line: Line) -> Patient | None:
    """Of two with the same id, the one whose issuer it gave, or else whose spelling, or else whose site."""

    def likeness(one: Patient) -> tuple[bool, ...]:
        return (
            one.issuer == (line.issuer or ""),
            one.identifier == line.patient_identifier,
            one.site_id == line.site_id,
        )

    records = register.records_called(db, line.site_id, line.patient_identifier or "")
    return register.surviving(db, max(records, key=likeness)) if records else None
