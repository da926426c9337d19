"""What the clinic sees of a visit: who it is, and whether each photograph will do. Never a score."""

from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import User
from rimscreen.chair import slots
from rimscreen.chair.visits import PatientSearch, find_patients, patient_of
from rimscreen.core import zone
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway.examining import entries_on, get_visit, home_of
from rimscreen.pathway.pictures import picture_of
from rimscreen.records.examinations import Clinical, combined
from rimscreen.records.outlines import assessment_of
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import EYES, Placement, Study
from rimscreen.views.identities import PatientDetails
from rimscreen.views.lately import was_just_shown
from rimscreen.views.photographs import present_photograph
from rimscreen.views.shown import note_view, showing
from rimscreen_models.results import Eye

Check = Literal["pending", "good", "poor", "other_eye", "ungradable", "failed"]

POOR = (
    "Refocus, ask the patient to blink and open wide, and take it again. A darker room helps a small pupil."
)
UNCHECKED = "It could not be checked, but it is kept, and graders will see it."
MOST_LISTED = 50


class FoundPatient(BaseModel, from_attributes=True):
    id: int
    identifier: str
    name: str | None
    birth_date: date | None


class DayVisit(BaseModel):
    study_id: int
    patient: FoundPatient
    open: bool = Field(description="It has not gone to graders yet.")


class Found(BaseModel):
    site: str
    visit_date: date
    patients: list[FoundPatient]
    id_taken: bool = Field(description="The text is a patient's whole id.")
    visits: list[DayVisit] = Field(description="The site's latest at the chair that day.")


class SlotPhotograph(BaseModel):
    id: int
    eye: Eye | None
    check: Check
    advice: str | None
    poor: str | None = Field(description="The advice for a poor picture, if it is one, whichever eye it is.")
    open: bool = Field(description="It has not gone to graders, so the clinic can still put it right.")


class Unfiled(BaseModel):
    key: str | None
    reason: str


class Slots(BaseModel):
    photographs: list[SlotPhotograph]
    unfiled: list[Unfiled] = Field(description="Files that were sent for the visit, but are not in it.")
    absent_eye: Eye | None


class ChairVisit(Slots):
    id: int
    site: str
    visit_date: date | None
    patient: PatientDetails
    clinical: Clinical
    raised: bool = Field(description="A pressure of this day refers the patient.")


def view_found(programme: Programme, user: User, search: PatientSearch) -> Found:
    with showing(programme, user) as db:
        site, day = site_for(db, user, search.site), search.visit_date or zone.today()
        patients = find_patients(db, user, site.id, search.patient)
        is_open = sa.func.count().filter(Batch.closed_at.is_(None)) > 0
        latest = sa.select(Batch.visit_id, is_open.label("open")).filter_by(site_id=site.id, visit_date=day)
        opened = latest.where(Batch.visit_id.is_not(None)).group_by(Batch.visit_id).subquery()
        visits = [
            DayVisit(study_id=study_id, patient=FoundPatient.model_validate(patient), open=waits)
            for study_id, patient, waits in db.execute(
                sa.select(Study.id, Patient, opened.c.open)
                .join(opened, opened.c.visit_id == Study.id)
                .join(Patient, Patient.id == Study.patient_id)
                .where(Patient.erased_at.is_(None))
                .order_by(Study.id.desc())
                .limit(MOST_LISTED)
            )
        ]
        if patients or visits:
            shown = {
                "patient_ids": [one.id for one in patients],
                "study_ids": [one.study_id for one in visits],
            }
            note_view(db, "studies_listed", None, **shown)
        return Found(
            site=site.name,
            visit_date=day,
            patients=[FoundPatient.model_validate(one) for one in patients],
            id_taken=any(one.key == key_of(search.patient) for one in patients),
            visits=visits,
        )


def view_visit(programme: Programme, user: User, study_id: int) -> ChairVisit:
    with showing(programme, user) as db:
        visit = get_visit(db, user, study_id)
        patient, entries = patient_of(db, visit), entries_on(db, *home_of(db, visit))
        note_view(db, "study_viewed", visit.id)
        return ChairVisit(
            **dict(present_slots(db, user, study_id)),
            id=visit.id,
            site=visit.site.name,
            visit_date=visit.visit_date,
            patient=PatientDetails.model_validate(patient),
            clinical=combined(entries),
            raised=any(one.raised for one in entries) and visit.purpose == "screening",
        )


def present_slots(db: Session, user: User, study_id: int) -> Slots:
    """It tells nothing of the patient, so polling it is not audited."""
    visit = get_visit(db, user, study_id)
    photographs = [_present(db, visit, placement) for placement in slots.placements_of(db, visit)]
    here = {one.id for one in photographs}
    lines = db.scalars(sa.select(Line).where(Line.batch_id.in_(slots.batches_of(visit))).order_by(Line.id))
    unfiled = [
        Unfiled(key=line.key, reason=_why_not(line)) for line in lines if line.photograph_id not in here
    ]
    return Slots(photographs=photographs, unfiled=unfiled, absent_eye=home_of(db, visit)[0].absent_eye)


def view_slot_picture(programme: Programme, user: User, study_id: int, photograph_id: int) -> bytes:
    with showing(programme, user) as db:
        visit = get_visit(db, user, study_id)
        placement = next(
            (one for one in slots.placements_of(db, visit) if one.photograph_id == photograph_id), None
        )
        # An uploader sees only the pictures that were taken at the chair.
        if placement is None or placement.photograph.batch_id not in db.scalars(slots.batches_of(visit)):
            raise NotFound("There is no such photograph.")
        if not was_just_shown(db, user, visit.id):
            note_view(db, "picture_viewed", placement.study_id, photograph_id=photograph_id)
        return picture_of(programme, placement.photograph, "view")


def _present(db: Session, visit: Study, placement: Placement) -> SlotPhotograph:
    photograph, eye = placement.photograph, placement.eye
    view = present_photograph(photograph, scores=False)
    assessment = assessment_of(photograph.analyses[-1], eye) if view.status == "scored" else None
    flags = assessment.flags if assessment else []
    check: Check = "good"
    advice = None
    if view.status == "pending":
        check = "pending"
    elif view.status == "ungradable":
        check, advice = "ungradable", view.reason
    elif view.status != "scored":
        check, advice = "failed", UNCHECKED
    elif "eye_disagrees" in flags:
        check, advice = (
            "other_eye",
            f"It looks like a {EYES['L' if eye == 'R' else 'R']} eye, or it is upside down.",
        )
    elif "poor_quality" in flags:
        check, advice = "poor", POOR
    return SlotPhotograph(
        id=photograph.id,
        eye=eye,
        check=check,
        advice=advice,
        poor=POOR if "poor_quality" in flags else None,
        open=slots.is_open(db, visit, photograph),
    )


def _why_not(line: Line) -> str:
    if line.status == "held" or line.reason_code == "still_held":
        return f"{line.reason} It is not in this visit, and waits for a manager."
    if line.photograph and line.photograph.placement:
        return f"It is filed under another visit. {line.reason or ''}".strip()
    return line.reason or (line.photograph and line.photograph.refusal) or "It is not in this visit."
