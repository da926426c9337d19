"""What a patient may ask of the programme, and how long it keeps their record."""

from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.core.paging import Paging
from rimscreen.rights import copies, opt_outs, retention
from rimscreen.rights.opt_outs import OptOut
from rimscreen.rights.retention import NewPeriod, RetentionOrder, RetentionPreview
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download

blueprint = APIBlueprint("rights_api", __name__, tag="Data rights")


@blueprint.get("/patients/<id:number>/record.zip")
@blueprint.output(A_FILE, content_type="application/zip")
@requires(may_administer)
def download_record(number: int) -> Response:
    """Download everything about a patient: details, photographs, results, letters and who saw them."""
    chunks = copies.copy_of(current.programme(), current.user(), number)
    return download(chunks, f"record-{number}.zip", "application/zip")


@blueprint.get("/patients/<id:number>/research")
@blueprint.output(OptOut)
@requires(may_settle_identities)
def get_opt_out(number: int) -> OptOut:
    """Get whether a patient has opted out of research."""
    return opt_outs.opt_out_of(current.reader(), current.user(), number)


@blueprint.post("/patients/<id:number>/research")
@blueprint.input(OptOut, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_settle_identities)
def set_opt_out(number: int, new: OptOut) -> str:
    """Record that a patient opts out of research, or back in."""
    opt_outs.set_opt_out(current.programme(), current.user(), number, new)
    return ""


@blueprint.get("/retention")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(RetentionPreview)
@requires(may_administer)
def preview_retention(paging: Paging) -> RetentionPreview:
    """Get the retention period, and the patients who are past it."""
    return retention.view_preview(current.programme(), current.user(), paging)


@blueprint.post("/retention")
@blueprint.input(NewPeriod, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def set_retention_period(new: NewPeriod) -> str:
    """Set the retention period. This erases nobody."""
    with current.transaction() as db:
        retention.set_period(db, current.user(), new)
    return ""


@blueprint.post("/retention/erase")
@blueprint.input(RetentionOrder, arg_name="order")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def erase_expired(order: RetentionOrder) -> str:
    """Start erasing the patients whom the preview listed. This cannot be undone."""
    retention.confirm(current.programme(), current.user(), order)
    return ""
