"""Whatever changes a study's photographs calls `place` or `remove`, and then `refresh`."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.tables import User
from rimscreen.core.database import lock, now
from rimscreen.core.jobs import UNFINISHED
from rimscreen.grading import referrals
from rimscreen.grading.pressure import heed_pressure
from rimscreen.grading.rounds import end_waiting, start_rounds
from rimscreen.pathway import carrying, comparing, retakes
from rimscreen.records import letters
from rimscreen.records.examinations import is_raised
from rimscreen.records.moves import Move, Moves
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.studies import EyeSource, Photograph, Placement, Round, Study
from rimscreen_models.results import Eye


def place(
    db: Session, actor: Actor, photograph_id: int, study_id: int, eye: Eye | None, source: EyeSource | None
) -> None:
    remove(db, photograph_id)
    author_id = actor.id if isinstance(actor, User) else None
    db.add(
        Placement(
            photograph_id=photograph_id, study_id=study_id, eye=eye, eye_source=source, author_id=author_id
        )
    )


def remove(db: Session, photograph_id: int) -> None:
    current = (Placement.photograph_id == photograph_id) & Placement.replaced_at.is_(None)
    db.execute(sa.update(Placement).where(current).values(replaced_at=now()))


def placements_in(db: Session, study_id: int) -> Sequence[Placement]:
    return db.scalars(sa.select(Placement).filter_by(study_id=study_id, replaced_at=None)).all()


def placement_of(db: Session, photograph_id: int) -> Placement | None:
    return db.scalar(sa.select(Placement).filter_by(photograph_id=photograph_id, replaced_at=None))


def renew_placements(db: Session, actor: Actor, study_id: int) -> None:
    """So that the next `refresh` starts a round, though the photographs are the same."""
    for old in placements_in(db, study_id):
        place(db, actor, old.photograph_id, study_id, old.eye, old.eye_source)


def note_moves(db: Session, actor: Actor, change: Change, moves: Moves) -> None:
    """Once the photographs are placed, and before the studies are refreshed."""
    for move in moves.photographs:
        details = {"photograph_id": move.photograph_id, "from_study_id": move.from_study_id}
        record(db, actor, "photograph_moved", move.to_study_id, change_id=change.id, **details)
        letters.heed(db, move.from_study_id, move.to_study_id)
    letters.heed(db, *moves.unphotographed, *moves.unphotographed.values())
    carrying.carry(db, actor, moves, merged=change.kind == "merge" and change.undone_at is None)
    if change.undone_at is None:
        change.details = moves.model_dump(mode="json")


def lock_studies(db: Session, which: sa.ColumnElement[bool]) -> Sequence[Study]:
    """With their patients' other studies, any of which may be the original of a retake."""
    chosen = db.execute(sa.select(Study.id, Study.patient_id).where(which)).all()
    alone = [study_id for study_id, patient_id in chosen if patient_id is None]
    patient_ids = {patient_id for _, patient_id in chosen if patient_id}
    return lock(db, Study, Study.id.in_(alone) | Study.patient_id.in_(patient_ids))


def refresh(db: Session, actor: Actor, which: sa.ColumnElement[bool]) -> None:
    """Sets the state of the chosen studies, and starts a round wherever the photographs are new."""
    studies = [study for study in lock_studies(db, which) if study.state != "erased"]
    locked = Study.id.in_([study.id for study in studies])

    awaits_analysis = sa.exists().where(
        AnalysisJob.photograph_id == Photograph.id, AnalysisJob.state.in_(UNFINISHED), AnalysisJob.holds_study
    ) & ~sa.exists().where(Analysis.photograph_id == Photograph.id)
    placements: dict[int, list[int]] = defaultdict(list)
    photographs: dict[int, set[int]] = defaultdict(set)
    unfinished, screened = set(), set()
    for study_id, placement_id, photograph_id, waits, purpose in db.execute(
        sa.select(
            Study.id, Placement.id, Photograph.id, awaits_analysis | Batch.closed_at.is_(None), Batch.purpose
        )
        .join(Study.placements)
        .join(Placement.photograph)
        .join(Batch, Batch.id == Photograph.batch_id)
        .where(locked)
        .order_by(Placement.id)
    ):
        placements[study_id].append(placement_id)
        photographs[study_id].add(photograph_id)
        if waits:
            unfinished.add(study_id)
        if purpose == "screening":
            screened.add(study_id)
    for study in studies:
        if study.id in placements:
            study.purpose = (
                "screening" if study.id in screened or study.round_number or study.outcome else "history"
            )
        study.state = (
            "empty" if study.id not in placements else "analysing" if study.id in unfinished else "ready"
        )
    if emptied := [study.id for study in studies if study.state == "empty" and study.round_number]:
        end_waiting(db, emptied)
    raised = set(db.scalars(sa.select(Study.id).where(locked, is_raised())))
    for study in studies:
        carrying.heed_departures(db, actor, study, photographs[study.id])
        if study.id in raised or study.outcome == "refer":
            heed_pressure(db, actor, study, raised=study.id in raised, photographed=study.id in placements)
        if study.state == "empty" and study.outcome:  # it is referred for its pressure alone
            study.state = "ready"
    visits, studies = studies, [study for study in studies if study.purpose == "screening"]
    if _join_retakes(db, actor, studies):
        refresh(db, actor, locked)
        return

    ready = [study for study in studies if study.state == "ready" and study.id in placements]
    pinned: dict[int, list[int]] = {}
    if any(study.round_number for study in ready):
        latest = (Round.study_id == Study.id) & (Round.number == Study.round_number)
        # A round whose result has lapsed counts for nothing, though the same photographs are back.
        counts = Study.outcome.is_not(None) | sa.exists().where(Grading.study_id == Study.id, Grading.waits)
        pinned.update(
            db.execute(
                sa.select(Study.id, Round.placement_ids).join(Round, latest).where(locked, counts)
            ).all()
        )
    if due := {
        study: placements[study.id] for study in ready if placements[study.id] != pinned.get(study.id)
    }:
        start_rounds(db, actor, due)
    _follow_ungradable(db, actor, studies)
    comparing.queue(db, visits)


def _follow_ungradable(db: Session, actor: Actor, studies: Sequence[Study]) -> None:
    """A visit that comes or goes decides whether an ungradable one still needs its recall."""
    visits = sorted(studies, key=lambda study: (study.visit_date or date.min, study.id))
    # A recall outlasts a later round that passes its study.
    recalled = [study for study in studies if study.outcome == "ungradable" or study.round_number > 1]
    for patient_id in {study.patient_id for study in recalled} - {None}:
        theirs = [study for study in visits if study.patient_id == patient_id and study.state != "empty"]
        referrals.follow_ungradable(db, actor, theirs)


def _join_retakes(db: Session, actor: Actor, studies: Sequence[Study]) -> bool:
    """Whether it moved any photograph. A visit waits while the one just before it is being analysed."""
    joined = False
    latest: dict[int, Study] = {}
    for study in sorted(studies, key=lambda study: study.visit_date or date.min):
        if study.patient_id is None or study.state == "empty":
            continue
        earlier = latest.get(study.patient_id)
        if earlier and study.state == "ready" and retakes.may_be_retake(study, earlier):
            if earlier.state == "analysing":
                study.state = "analysing"
            elif retakes.completes(db, study, earlier):
                _join(db, actor, study, earlier)
                joined = True
                continue
        latest[study.patient_id] = study
    return joined


def _join(db: Session, actor: Actor, retake: Study, original: Study) -> None:
    moves = Moves()
    for old in placements_in(db, retake.id):
        moves.photographs.append(Move.of(old.photograph_id, old, original.id))
        place(db, actor, old.photograph_id, original.id, old.eye, old.eye_source)
    retake.retake_of_id = original.id
    change = Change(site_id=retake.site_id, kind="retake", details=moves.model_dump())
    db.add(change)
    db.flush()
    note_moves(db, actor, change, moves)
