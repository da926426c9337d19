from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_read_batches
from rimscreen.core.paging import Paging
from rimscreen.views.batches import export_receipt, view_missing, view_receipt, view_retakes
from rimscreen.views.receipts import (
    LinePaging,
    MissingFiles,
    Receipt,
    Retakes,
)
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download

blueprint = APIBlueprint("receipt_api", __name__, tag="Intake")


@blueprint.get("/batches/<id:batch_id>/receipt")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@blueprint.output(Receipt)
@requires(may_read_batches)
def get_receipt(batch_id: int, paging: LinePaging) -> Receipt:
    """List a batch's files, each with its result."""
    return view_receipt(current.programme(), current.user(), batch_id, paging)


@blueprint.get("/batches/<id:batch_id>/retakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(Retakes)
@requires(may_read_batches)
def get_retakes(batch_id: int, paging: Paging) -> Retakes:
    """List the eyes to photograph again. `limit` counts studies."""
    return view_retakes(current.programme(), current.user(), batch_id, paging)


@blueprint.get("/batches/<id:batch_id>/missing")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(MissingFiles)
@requires(may_read_batches)
def get_missing(batch_id: int, paging: Paging) -> MissingFiles:
    """List the manifest's rows for which no file came."""
    return view_missing(current.programme(), current.user(), batch_id, paging)


@blueprint.get("/batches/<id:batch_id>/receipt.csv")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_read_batches)
def download_receipt(batch_id: int) -> Response:
    """Download the whole receipt, with the eyes to photograph again at the top. It holds no scores."""
    pieces = export_receipt(current.programme(), current.user(), batch_id)
    return download(pieces, f"receipt-{batch_id}.csv", "text/csv")
