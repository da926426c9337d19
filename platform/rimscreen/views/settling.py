"""The lists that a manager settles. They show who and which eye, and no score."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.queries import file_names
from rimscreen.records.moves import Moves
from rimscreen.records.tables.changes import Change, ChangeKind, Mistake, MistakeKind
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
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
    known: PatientView | None = Field(description="The patient who already has that id.")
    original: Whereabouts | None = Field(description="Where the same photograph already is.")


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
    file: str | None = Field(description="Of a held file.")
    patient: PatientView | None = Field(description="Who was merged.")
    into_patient: PatientView | None
    photographs: int
    from_study_id: int | None
    to_study_id: int | None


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
    sites = {line.site_id for line in lines}
    same_id = Patient.site_id.in_(sites) & Patient.identifier.in_([line.patient_identifier for line in lines])
    known = {
        (one.site_id, one.issuer, one.identifier): one
        for one in db.scalars(sa.select(Patient).where(same_id))
    }
    same_bytes = sa.select(Photograph).where(Photograph.sha256.in_([line.sha256 for line in lines]))
    originals = {(one.site_id, one.sha256): one.id for one in db.scalars(same_bytes)}
    places = whereabouts(db, list(originals.values()))
    views = []
    for line in lines:
        said = Arrival.model_validate(line.held)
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
                known=_patient(known.get((line.site_id, said.issuer, said.patient_identifier or ""))),
                original=places.get(originals.get((line.site_id, said.sha256), 0)),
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
    patients = _patients(db, [*(c.patient_id for c in changes), *(m.into_patient_id for m in all_moves)])
    named = sa.select(Line.id, Line.file).where(Line.id.in_([change.line_id for change in changes]))
    files = dict(db.execute(named).all())
    return [
        ChangeView(
            id=change.id,
            created_at=change.created_at,
            kind=change.kind,
            author=change.author.name if change.author else None,
            undone=change.undone_at is not None,
            file=files.get(change.line_id or 0),
            patient=patients.get(change.patient_id),
            into_patient=patients.get(moves.into_patient_id),
            photographs=len(moves.photographs),
            from_study_id=moves.photographs[0].from_study_id if moves.photographs else None,
            to_study_id=moves.photographs[0].to_study_id if moves.photographs else None,
        )
        for change, moves in zip(changes, all_moves, strict=True)
    ]


def cards_for(db: Session, list_name: str, ids: list[int]) -> Mapping[int, BaseModel] | None:
    """What it takes to settle a failsafe list's rows, for the lists whose pages have a form for each."""
    if list_name == "held":
        lines = db.scalars(sa.select(Line).where(Line.id.in_(ids), Line.held.is_not(None))).all()
        return {view.id: view for view in present_held(db, lines)}
    if list_name == "mistakes":
        mistakes = db.scalars(sa.select(Mistake).where(Mistake.id.in_(ids))).all()
        return {view.id: view for view in present_mistakes(db, mistakes)}
    return whereabouts(db, ids) if list_name == "unidentified" else None


def _patients(db: Session, ids: Iterable[int | None]) -> dict[int | None, PatientView | None]:
    return {one.id: _patient(one) for one in db.scalars(sa.select(Patient).where(Patient.id.in_(ids)))}


def _patient(patient: Patient | None) -> PatientView | None:
    return PatientView.model_validate(patient) if patient else None
