"""What has been settled, moved, merged or joined as a retake."""

from collections.abc import Sequence
from datetime import date, datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.programme import Programme
from rimscreen.intake.queries import file_names
from rimscreen.records.moves import Moves
from rimscreen.records.studies import studies_by_id
from rimscreen.records.tables.changes import Change, ChangeKind
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import queries
from rimscreen.views.settling import present_patient
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import PatientView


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


class ChangeList(BaseModel):
    changes: list[ChangeView]
    next: int | None


def view_changes(programme: Programme, user: User, paging: Paging) -> ChangeList:
    with showing(programme, user) as db:
        page = page_of(db, queries.changes_of(user), paging, newest_first=True)
        views = _present(db, page.rows)
        patient_ids = [one.id for view in views for one in (view.patient, view.into_patient) if one]
        line_ids = [change.line_id for change in page.rows if change.line_id]
        note_view(db, "failsafe_listed", list="changes", patient_ids=patient_ids, line_ids=line_ids)
        return ChangeList(changes=views, next=page.next)


def view_change(db: Session, user: User, change_id: int) -> ChangeView:
    """For whoever has just made or undone it, which is already recorded."""
    return _present(db, [queries.get(db, user, Change, change_id)])[0]


def _present(db: Session, changes: Sequence[Change]) -> list[ChangeView]:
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
            patient=present_patient(patient),
            into_patient=present_patient(into),
            erased=any(one and one.erased_at for one in (patient, into)),
            photographs=len(moves.photographs),
            from_study_id=source.id if source else None,
            to_study_id=target.id if target else None,
            from_visit_date=source.visit_date if source else None,
            to_visit_date=target.visit_date if target else None,
            gone_study_ids=[one.id for one in (source, target) if one and one.state in ("empty", "erased")],
        )

    return [present(change, moves) for change, moves in zip(changes, all_moves, strict=True)]
