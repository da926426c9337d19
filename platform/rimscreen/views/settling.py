"""The lists that a manager settles. They show who and which eye, and no score."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.held_pictures import picture_jobs
from rimscreen.intake.known import Known
from rimscreen.intake.queries import file_names
from rimscreen.records.moves import Moves
from rimscreen.records.register import record_meant, surviving
from rimscreen.records.studies import studies_by_id
from rimscreen.records.tables.changes import Change, ChangeKind, Mistake, MistakeKind
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.views.identities import Cards, PatientCard, present_twins
from rimscreen.views.studies import PatientView
from rimscreen_models.results import Eye


class Whereabouts(BaseModel):
    photograph_id: int
    file: str | None
    study_id: int
    patient: PatientView | None
    visit_date: date | None
    eye: Eye | None


class HeldView(BaseModel):
    id: int = Field(description="Of its line on the receipt.")
    batch_id: int
    created_at: datetime
    file: str
    reason: str | None
    patient_id: str | None
    issuer: str
    name: str | None
    birth_date: date | None
    visit_date: date | None
    eye: Eye | None
    known: PatientCard | None = Field(description="The patient who already has that id, unless twins do.")
    original: Whereabouts | None = Field(description="Where the same photograph already is.")
    picture: Literal["waiting", "done", "failed"] = Field(description="A worker makes it.")
    picture_fault: str | None


class MistakeView(BaseModel):
    id: int
    created_at: datetime
    kind: MistakeKind
    note: str | None
    reporter: str
    photograph: Whereabouts | None


class ChangeView(BaseModel):
    id: int
    created_at: datetime
    kind: ChangeKind
    author: str | None
    undone: bool
    file: str | None = Field(description="Of the held file, or of the first photograph that was moved.")
    patient: PatientView | None = Field(description="Who was merged, or whose study the photograph left.")
    into_patient: PatientView | None
    erased: bool = Field(description="Either patient has since been erased.")
    photographs: int
    from_study_id: int | None
    to_study_id: int | None
    from_visit_date: date | None
    to_visit_date: date | None
    gone_study_ids: list[int] = Field(description="Those of the two that are now empty or erased.")


def whereabouts(db: Session, photograph_ids: Sequence[int]) -> dict[int, Whereabouts]:
    names = file_names(db, photograph_ids)
    return {
        placement.photograph_id: Whereabouts(
            photograph_id=placement.photograph_id,
            file=names.get(placement.photograph_id),
            study_id=study.id,
            patient=_patient(study.patient),
            visit_date=study.visit_date,
            eye=placement.eye,
        )
        for placement, study in db.execute(
            sa.select(Placement, Study)
            .join(Study, Study.id == Placement.study_id)
            .where(Placement.photograph_id.in_(photograph_ids), Placement.replaced_at.is_(None))
            .options(joinedload(Study.patient))
            .order_by(Placement.photograph_id.desc())
        )
    }


def present_held(db: Session, lines: Sequence[Line]) -> list[HeldView]:
    arrivals = {line.id: Arrival.model_validate(line.held) for line in lines}
    known = Known(db, list(arrivals.values()))
    meant = {
        line_id: surviving(db, record)
        for line_id, said in arrivals.items()
        if (record := record_meant(db, known.records(said), said.person))
    }
    cards = Cards(db, list(meant.values()))
    same_bytes = sa.select(Photograph).where(Photograph.sha256.in_([line.sha256 for line in lines]))
    originals = {(one.site_id, one.sha256): one.id for one in db.scalars(same_bytes)}
    places = whereabouts(db, list(originals.values()))
    jobs = picture_jobs(db, [line.id for line in lines])
    views = []
    for line in lines:
        said, job = arrivals[line.id], jobs.get(line.id)
        views.append(
            HeldView(
                id=line.id,
                batch_id=line.batch_id,
                created_at=line.created_at,
                file=line.file,
                reason=line.reason,
                patient_id=said.patient_identifier,
                issuer=said.issuer,
                name=said.patient_name,
                birth_date=said.birth_date,
                visit_date=said.visit_date,
                eye=said.eye,
                known=cards.of(meant[line.id], said.person) if line.id in meant else None,
                original=places.get(originals.get((line.site_id, said.sha256), 0)),
                picture=job.state if job and job.state != "running" else "waiting",
                picture_fault=job.reason if job else None,
            )
        )
    return views


def present_mistakes(db: Session, mistakes: Sequence[Mistake]) -> list[MistakeView]:
    places = whereabouts(db, [mistake.photograph_id for mistake in mistakes])
    return [
        MistakeView(
            id=mistake.id,
            created_at=mistake.created_at,
            kind=mistake.kind,
            note=mistake.note,
            reporter=mistake.reporter.name,
            photograph=places.get(mistake.photograph_id),
        )
        for mistake in mistakes
    ]


def present_changes(db: Session, changes: Sequence[Change]) -> list[ChangeView]:
    all_moves = [Moves.model_validate(change.details) for change in changes]
    firsts = [moves.photographs[0] for moves in all_moves if moves.photographs]
    studies = studies_by_id(
        db, [one for move in firsts for one in (move.from_study_id, move.to_study_id) if one]
    )
    merged = [*(change.patient_id for change in changes), *(moves.into_patient_id for moves in all_moves)]
    patients = {one.id: one for one in db.scalars(sa.select(Patient).where(Patient.id.in_(merged)))}
    named = sa.select(Line.id, Line.file).where(Line.id.in_([change.line_id for change in changes]))
    held_files, files = dict(db.execute(named).all()), file_names(db, [one.photograph_id for one in firsts])

    def present(change: Change, moves: Moves) -> ChangeView:
        move = moves.photographs[0] if moves.photographs else None
        source = studies.get(move.from_study_id or 0) if move else None
        target = studies[move.to_study_id] if move else None
        patient = patients.get(change.patient_id or 0) or (source.patient if source else None)
        into = patients.get(moves.into_patient_id or 0) or (target.patient if target else None)
        return ChangeView(
            id=change.id,
            created_at=change.created_at,
            kind=change.kind,
            author=change.author.name if change.author else None,
            undone=change.undone_at is not None,
            file=held_files.get(change.line_id or 0) or (files.get(move.photograph_id) if move else None),
            patient=_patient(patient),
            into_patient=_patient(into),
            erased=any(one and one.erased_at for one in (patient, into)),
            photographs=len(moves.photographs),
            from_study_id=source.id if source else None,
            to_study_id=target.id if target else None,
            from_visit_date=source.visit_date if source else None,
            to_visit_date=target.visit_date if target else None,
            gone_study_ids=[one.id for one in (source, target) if one and one.state in ("empty", "erased")],
        )

    return [present(change, moves) for change, moves in zip(changes, all_moves, strict=True)]


def cards_for(db: Session, list_name: str, ids: list[int]) -> Mapping[int, BaseModel] | None:
    """What it takes to settle a failsafe list's rows, for the lists whose pages have a form for each."""
    if list_name == "held":
        lines = db.scalars(sa.select(Line).where(Line.id.in_(ids), Line.held.is_not(None))).all()
        return {view.id: view for view in present_held(db, lines)}
    if list_name == "mistakes":
        mistakes = db.scalars(sa.select(Mistake).where(Mistake.id.in_(ids))).all()
        return {view.id: view for view in present_mistakes(db, mistakes)}
    if list_name == "twins":
        return {view.id: view for view in present_twins(db, ids)}
    return whereabouts(db, ids) if list_name == "unidentified" else None


def _patient(patient: Patient | None) -> PatientView | None:
    return PatientView.model_validate(patient) if patient else None
