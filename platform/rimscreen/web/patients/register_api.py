from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.tables import Site
from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.stale import Facts
from rimscreen.records import twins
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import editing, joining, merging, queries
from rimscreen.settling.joining import Overlap
from rimscreen.views.identities import JoinView, PatientDetails, TwinsView, present_join, present_twins
from rimscreen.views.settling import ChangeView
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.patients.settle_api import view_change

blueprint = APIBlueprint("register_api", __name__, tag="Registers")


class Keep(Entry):
    keep: int = Field(ge=1, le=MAX_ID, description="The `id` of the one whose id and details are kept.")


class Join(Entry):
    site: str = Field(min_length=1)
    register_of: str = Field(min_length=1, description="The site whose register it moves into.")

    def sites(self) -> tuple[Site, Site]:
        db, user = current.reader(), current.user()
        return site_for(db, user, self.site), site_for(db, user, self.register_of)


class TwinsList(BaseModel):
    twins: list[TwinsView]
    next: int | None


def edit(number: int, details: editing.Details, seen: Facts | None = None) -> PatientDetails:
    with current.transaction() as db:
        patient = queries.get(db, current.user(), Patient, number)
        editing.edit_patient(db, current.user(), patient, details, seen)
    return PatientDetails.model_validate(patient)


def view_join(overlap: Overlap) -> JoinView:
    view = present_join(current.reader(), overlap)
    if shown := [one.id for cards in view.examples for one in cards]:
        current.record_view("patient_viewed", patient_ids=shown)
    return view


@blueprint.post("/patients/<id:number>")
@blueprint.input(editing.Details, arg_name="details")
@blueprint.output(PatientDetails)
@requires(may_settle_identities)
def edit_patient(number: int, details: editing.Details) -> PatientDetails:
    """Put a patient's id, issuer, name, birth date or sex right."""
    patient = edit(number, details)
    current.record_view("patient_viewed", patient_id=patient.id)
    return patient


@blueprint.get("/twins")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(TwinsList)
@requires(may_settle_identities)
def list_twins(paging: Paging) -> TwinsList:
    """List the pairs of records that may be one person's, oldest first."""
    page = page_of(current.reader(), twins.undecided(current.user()), paging, newest_first=False)
    shown = [row.id for row in page.rows]
    current.record_view("failsafe_listed", list="twins", twins_ids=shown)
    return TwinsList(twins=present_twins(current.reader(), shown), next=page.next)


@blueprint.post("/twins/<id:twins_id>/merge")
@blueprint.input(Keep, arg_name="asked")
@blueprint.output(ChangeView)
@requires(may_settle_identities)
def merge_twins(twins_id: int, asked: Keep) -> ChangeView:
    """Say that they are one person."""
    with current.transaction() as db:
        change_id = merging.merge_twins(db, current.user(), twins_id, asked.keep)
    return view_change(change_id)


@blueprint.post("/twins/<id:twins_id>/part")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def part_twins(twins_id: int) -> str:
    """Say that they are two people."""
    with current.transaction() as db:
        merging.part_twins(db, current.user(), twins_id)
    return ""


@blueprint.post("/registers/join/preview")
@blueprint.input(Join, arg_name="asked")
@blueprint.output(JoinView)
@requires(may_administer)
def preview_join(asked: Join) -> JoinView:
    """See what moving a site into another's register would merge. It changes nothing."""
    return view_join(joining.overlap_of(current.reader(), *asked.sites()))


@blueprint.post("/registers/join")
@blueprint.input(Join, arg_name="asked")
@blueprint.output(JoinView)
@requires(may_administer)
def join(asked: Join) -> JoinView:
    """Move a site into another's register. Each merge can be undone, but the move cannot."""
    return view_join(
        joining.join_register(current.programme().database, current.user(), *asked.sites(), None)
    )
