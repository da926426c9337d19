from collections.abc import Sequence
from datetime import date

from apiflask import APIBlueprint
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_settle_identities
from rimscreen.accounts.registers import lock_registers
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging, page_of
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.pathway import mistakes
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import actions, merging, queries, undoing
from rimscreen.settling.destinations import Destination
from rimscreen.settling.editing import MAX_NAME_LENGTH
from rimscreen.views import identities, settling
from rimscreen.views.identities import PatientPreview
from rimscreen.views.settling import ChangeView, HeldView, MistakeView, Whereabouts
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.results import Eye

blueprint = APIBlueprint("settle_api", __name__, tag="Settling")

ISSUER = "Only where two issuers use the id. For the site's own ids, the site's name."
NUMBER = "The `id` of the candidate whom a preview showed. It is refused if the id no longer means them."


class Place(Entry):
    patient_id: str | None = Field(max_length=MAX_IDENTIFIER_LENGTH, description="None for unidentified.")
    visit_date: date | None = None
    eye: Eye | None = Field(None, description="None keeps it as it is.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)
    patient_number: int | None = Field(None, ge=1, le=MAX_ID, description=NUMBER)
    new_patient: bool | None = Field(
        None, description="If given, it is refused unless the id is new, or is not."
    )
    another_person: bool = Field(
        False, description="Adds a patient, though someone who disagrees has the id."
    )
    name: str | None = Field(None, max_length=MAX_NAME_LENGTH, description="For a patient who has none.")
    birth_date: date | None = None

    def destination(self) -> Destination:
        return Destination(self.patient_id or None, **self.model_dump(exclude={"patient_id"}))


class Merge(Entry):
    into_patient_id: str = Field(max_length=MAX_IDENTIFIER_LENGTH, description="The id that is kept.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)
    patient_number: int | None = Field(
        None, ge=1, le=MAX_ID, description=f"{NUMBER} Needed if they disagree."
    )


class HeldList(BaseModel):
    held: list[HeldView]
    next: int | None


class MistakeList(BaseModel):
    mistakes: list[MistakeView]
    next: int | None


class UnidentifiedList(BaseModel):
    unidentified: list[Whereabouts]
    next: int | None


class ChangeList(BaseModel):
    changes: list[ChangeView]
    next: int | None


def view_held(paging: Paging) -> HeldList:
    page = page_of(current.reader(), queries.held_lines(current.user()), paging, newest_first=False)
    current.record_view("failsafe_listed", list="held", line_ids=[line.id for line in page.rows])
    return HeldList(held=settling.present_held(current.reader(), page.rows), next=page.next)


def view_mistakes(paging: Paging) -> MistakeList:
    page = page_of(current.reader(), queries.open_mistakes(current.user()), paging, newest_first=False)
    shown = [mistake.photograph_id for mistake in page.rows]
    current.record_view("failsafe_listed", list="mistakes", photograph_ids=shown)
    return MistakeList(mistakes=settling.present_mistakes(current.reader(), page.rows), next=page.next)


def view_unidentified(paging: Paging) -> UnidentifiedList:
    page = page_of(current.reader(), queries.unidentified(current.user()), paging, newest_first=True)
    shown = [photograph.id for photograph in page.rows]
    current.record_view("failsafe_listed", list="unidentified", photograph_ids=shown)
    places = settling.whereabouts(current.reader(), shown)
    return UnidentifiedList(unidentified=list(places.values()), next=page.next)


def view_changes(paging: Paging) -> ChangeList:
    page = page_of(current.reader(), queries.changes_of(current.user()), paging, newest_first=True)
    views = settling.present_changes(current.reader(), page.rows)
    patient_ids = [one.id for view in views for one in (view.patient, view.into_patient) if one]
    line_ids = [change.line_id for change in page.rows if change.line_id]
    current.record_view("failsafe_listed", list="changes", patient_ids=patient_ids, line_ids=line_ids)
    return ChangeList(changes=views, next=page.next)


def view_change(change_id: int) -> ChangeView:
    db = current.reader()
    return settling.present_changes(db, [queries.get(db, current.user(), Change, change_id)])[0]


def accept(line_ids: Sequence[int], place: Place | None) -> list[int]:
    """All or none of them."""
    user, destination = current.user(), place.destination() if place else None
    with current.transaction() as db:
        return [actions.accept_held(db, user, line, destination) for line in _lock_lines(db, line_ids)]


def discard(line_ids: Sequence[int]) -> list[int]:
    user = current.user()
    with current.transaction() as db:
        return [actions.discard_held(db, user, line) for line in _lock_lines(db, line_ids)]


def _lock_lines(db: Session, line_ids: Sequence[int]) -> list[Line]:
    """All their registers at once, since a second could not be locked after a study."""
    lines = [queries.get(db, current.user(), Line, one) for one in line_ids]
    lock_registers(db, {line.site_id for line in lines})
    return lines


def move(photograph_id: int, place: Place) -> int:
    user = current.user()
    with current.transaction() as db:
        return actions.move_photograph(db, user, get_photograph(db, user, photograph_id), place.destination())


def merge(number: int, asked: Merge) -> int:
    with current.transaction() as db:
        patient = queries.get(db, current.user(), Patient, number)
        into = Destination(asked.into_patient_id, issuer=asked.issuer, patient_number=asked.patient_number)
        return merging.merge_patients(db, current.user(), patient, into)


def preview_accept(line_id: int, place: Place) -> PatientPreview:
    db, user = current.reader(), current.user()
    line = queries.get(db, user, Line, line_id)
    return _shown(identities.preview_accept(db, line, place.destination()), line_id=line.id)


def preview_move(photograph_id: int, place: Place) -> PatientPreview:
    db, user = current.reader(), current.user()
    return _shown(
        identities.preview_move(db, user, get_photograph(db, user, photograph_id), place.destination())
    )


def preview_merge(number: int, asked: Merge) -> PatientPreview:
    db = current.reader()
    patient = queries.get(db, current.user(), Patient, number)
    return _shown(identities.preview_merge(db, patient, asked.into_patient_id))


def _shown(preview: PatientPreview, **details: int) -> PatientPreview:
    patient_ids = [one.id for one in (preview.patient, *preview.candidates) if one]
    current.record_view("patient_viewed", None, patient_ids=patient_ids, **details)
    return preview


def undo(change_id: int) -> None:
    with current.transaction() as db:
        undoing.undo(db, current.user(), queries.get(db, current.user(), Change, change_id))


def dismiss(mistake_id: int) -> None:
    with current.transaction() as db:
        mistakes.settle_mistake(db, current.user(), queries.get_mistake(db, current.user(), mistake_id))


@blueprint.get("/held")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(HeldList)
@requires(may_settle_identities)
def list_held(paging: Paging) -> HeldList:
    """List the files that are held, oldest first."""
    return view_held(paging)


@blueprint.post("/held/<id:line_id>/accept")
@blueprint.input(Place, arg_name="place")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def accept_held(line_id: int, place: Place) -> ChangeView:
    """File a held file under a patient. If the same photograph is already here, it is moved there."""
    return view_change(*accept([line_id], place))


@blueprint.post("/held/<id:line_id>/accept/preview")
@blueprint.input(Place, arg_name="place")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_accept_held(line_id: int, place: Place) -> PatientPreview:
    """See whom a held file would go to. It changes nothing."""
    return preview_accept(line_id, place)


@blueprint.post("/held/<id:line_id>/discard")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def discard_held(line_id: int) -> ChangeView:
    """Refuse a held file. It stays stored, so that this can be undone."""
    return view_change(*discard([line_id]))


@blueprint.get("/mistakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(MistakeList)
@requires(may_settle_identities)
def list_mistakes(paging: Paging) -> MistakeList:
    """List the open reports of a wrong patient or eye. Moving the photograph settles one."""
    return view_mistakes(paging)


@blueprint.post("/mistakes/<id:mistake_id>/dismiss")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def dismiss_mistake(mistake_id: int) -> str:
    """Close a report, and leave the photograph where it is."""
    dismiss(mistake_id)
    return ""


@blueprint.get("/unidentified")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(UnidentifiedList)
@requires(may_settle_identities)
def list_unidentified(paging: Paging) -> UnidentifiedList:
    """List the photographs that have no patient, newest first."""
    return view_unidentified(paging)


@blueprint.post("/photographs/<id:photograph_id>/move")
@blueprint.input(Place, arg_name="place")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def move_photograph(photograph_id: int, place: Place) -> ChangeView:
    """Give a photograph another patient, visit or eye. A patient id that is new here adds a patient."""
    return view_change(move(photograph_id, place))


@blueprint.post("/photographs/<id:photograph_id>/move/preview")
@blueprint.input(Place, arg_name="place")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_move_photograph(photograph_id: int, place: Place) -> PatientPreview:
    """See whom a photograph would go to, or that it would add a patient. It changes nothing."""
    return preview_move(photograph_id, place)


@blueprint.post("/patients/<id:number>/merge/preview")
@blueprint.input(Merge, arg_name="asked")
@blueprint.output(PatientPreview)
@requires(may_settle_identities)
def preview_merge_patients(number: int, asked: Merge) -> PatientPreview:
    """See whom this patient would be merged into. It changes nothing."""
    return preview_merge(number, asked)


@blueprint.post("/patients/<id:number>/merge")
@blueprint.input(Merge, arg_name="asked")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def merge_patients(number: int, asked: Merge) -> ChangeView:
    """Merge this patient into another of the same register."""
    return view_change(merge(number, asked))


@blueprint.get("/changes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(ChangeList)
@requires(may_settle_identities)
def list_changes(paging: Paging) -> ChangeList:
    """List what has been settled, moved, merged or joined as a retake, newest first."""
    return view_changes(paging)


@blueprint.post("/changes/<id:change_id>/undo")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def undo_change(change_id: int) -> ChangeView:
    """Undo a change. Every study that this affects starts a new round."""
    undo(change_id)
    return view_change(change_id)
