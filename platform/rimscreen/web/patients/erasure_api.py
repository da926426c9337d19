from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.settling import erasure, strays
from rimscreen.settling.entries import Erasure, UnregisteredErasure
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("erasure_api", __name__, tag="Patients")


@blueprint.post("/patients/<id:number>/erase")
@blueprint.input(Erasure, arg_name="confirmation")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def erase_patient(number: int, confirmation: Erasure) -> str:
    """Erase a patient's photographs, files and identifiers. This cannot be undone."""
    erasure.erase_patient(current.programme(), current.user(), number, confirmation.patient_id)
    return ""


@blueprint.post("/patients/erase")
@blueprint.input(UnregisteredErasure, arg_name="who")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def erase_unregistered(who: UnregisteredErasure) -> str:
    """Erase someone whom only manifests or refused files name. This cannot be undone."""
    erasure.erase_unregistered(current.programme(), current.user(), who.site, who.patient_id)
    return ""


@blueprint.post("/lines/<id:line_id>/delete")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def delete_file(line_id: int) -> str:
    """Delete a stray file and its name, by its line on a receipt. This cannot be undone."""
    strays.delete_file(current.programme(), current.user(), line_id)
    return ""
