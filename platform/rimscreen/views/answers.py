"""A hospital's sheet as it would be recorded, and the attendances that still lack a diagnosis."""

from datetime import date

import sqlalchemy as sa
from pydantic import BaseModel

from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging
from rimscreen.core.programme import Programme
from rimscreen.follow_up import answers
from rimscreen.records import diagnoses
from rimscreen.records.studies import shown_studies
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from rimscreen.views.shown import note_view, showing


class UndiagnosedRow(BaseModel):
    study_id: int
    patient_id: str | None
    name: str | None
    destination: str | None
    attended_on: date | None


class Undiagnosed(BaseModel):
    rows: list[UndiagnosedRow]
    next: int | None


def view_preview(programme: Programme, user: User, data: bytes) -> answers.Answers:
    with showing(programme, user) as db:
        planned = answers.preview(db, user, data)
        note_view(db, "answers_previewed", study_ids=planned.study_ids())
        return planned


def view_undiagnosed(programme: Programme, user: User, paging: Paging) -> Undiagnosed:
    """The latest study first."""
    diagnosed = sa.select(diagnoses.standing().subquery().c.study_id)
    query = (
        sa.select(FollowUp.study_id, Patient.identifier.label("patient_id"), Patient.name)
        .add_columns(FollowUp.destination, FollowUp.attended_on)
        .join_from(FollowUp, Study)
        .outerjoin(Patient, Patient.id == Study.patient_id)
        .where(FollowUp.state == "attended", shown_studies(user), Study.id.not_in(diagnosed))
        .where(Study.id < paging.after if paging.after else sa.true())
    )
    with showing(programme, user) as db:
        found = db.execute(query.order_by(Study.id.desc()).limit(paging.limit + 1)).all()
        rows = [UndiagnosedRow(**row._asdict()) for row in found[: paging.limit]]
        if rows:
            note_view(db, "studies_listed", study_ids=[row.study_id for row in rows])
        return Undiagnosed(rows=rows, next=rows[-1].study_id if len(found) > len(rows) else None)
