"""The lists that a manager settles. They show who and which eye, and no score."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.programme import Programme
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.held_pictures import picture_jobs
from rimscreen.intake.known import Known
from rimscreen.intake.queries import file_names
from rimscreen.records.register import record_meant, surviving
from rimscreen.records.tables.changes import Mistake, MistakeKind
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import queries
from rimscreen.views.identities import Cards, PatientCard, present_twins
from rimscreen.views.shown import note_view, showing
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


class HeldList(BaseModel):
    held: list[HeldView]
    next: int | None


class MistakeList(BaseModel):
    mistakes: list[MistakeView]
    next: int | None


class UnidentifiedList(BaseModel):
    unidentified: list[Whereabouts]
    next: int | None


def view_held(programme: Programme, user: User, paging: Paging) -> HeldList:
    with showing(programme, user) as db:
        page = page_of(db, queries.held_lines(user), paging, newest_first=False)
        note_view(db, "failsafe_listed", list="held", line_ids=[line.id for line in page.rows])
        return HeldList(held=present_held(db, page.rows), next=page.next)


def view_mistakes(programme: Programme, user: User, paging: Paging) -> MistakeList:
    with showing(programme, user) as db:
        page = page_of(db, queries.open_mistakes(user), paging, newest_first=False)
        shown = [mistake.photograph_id for mistake in page.rows]
        note_view(db, "failsafe_listed", list="mistakes", photograph_ids=shown)
        return MistakeList(mistakes=present_mistakes(db, page.rows), next=page.next)


def view_unidentified(programme: Programme, user: User, paging: Paging) -> UnidentifiedList:
    with showing(programme, user) as db:
        page = page_of(db, queries.unidentified(user), paging, newest_first=True)
        shown = [photograph.id for photograph in page.rows]
        note_view(db, "failsafe_listed", list="unidentified", photograph_ids=shown)
        return UnidentifiedList(unidentified=list(whereabouts(db, shown).values()), next=page.next)


def whereabouts(db: Session, photograph_ids: Sequence[int]) -> dict[int, Whereabouts]:
    names = file_names(db, photograph_ids)
    return {
        placement.photograph_id: Whereabouts(
            photograph_id=placement.photograph_id,
            file=names.get(placement.photograph_id),
            study_id=study.id,
            patient=present_patient(study.patient),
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


def present_patient(patient: Patient | None) -> PatientView | None:
    return PatientView.model_validate(patient) if patient else None
