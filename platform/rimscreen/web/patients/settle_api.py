from collections.abc import Sequence
from datetime import date

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_settle_identities
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging, page_of
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.pathway import mistakes
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import actions, queries, undoing
from rimscreen.views import settling
from rimscreen.views.settling import ChangeView, HeldView, MistakeView, Whereabouts
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.results import Eye

blueprint = APIBlueprint("settle_api", __name__, tag="Settling")

ISSUER = "Only where two issuers use the id. For the site's own ids, the site's name."


class Place(Entry):
    patient_id: str | None = Field(max_length=MAX_IDENTIFIER_LENGTH, description="None for unidentified.")
    visit_date: date | None = None
    eye: Eye | None = Field(None, description="None keeps it as it is.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)

    def destination(self) -> actions.Destination:
        return actions.Destination(self.patient_id or None, self.visit_date, self.eye, self.issuer)


class Merge(Entry):
    into_patient_id: str = Field(max_length=MAX_IDENTIFIER_LENGTH, description="The id that is kept.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)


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
        changes = [
            actions.accept_held(db, user, queries.get(db, user, Line, one), destination) for one in line_ids
        ]
    return changes


def discard(line_ids: Sequence[int]) -> list[int]:
    user = current.user()
    with current.transaction() as db:
        return [actions.discard_held(db, user, queries.get(db, user, Line, one)) for one in line_ids]


def move(photograph_id: int, place: Place) -> int:
    user = current.user()
    with current.transaction() as db:
        return actions.move_photograph(db, user, get_photograph(db, user, photograph_id), place.destination())


def merge(number: int, asked: Merge) -> int:
    with current.transaction() as db:
        patient = queries.get(db, current.user(), Patient, number)
        return actions.merge_patients(db, current.user(), patient, asked.into_patient_id, asked.issuer)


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


@blueprint.post("/patients/<id:number>/merge")
@blueprint.input(Merge, arg_name="asked")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def merge_patients(number: int, asked: Merge) -> ChangeView:
    """Merge this patient into another at the same site."""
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
