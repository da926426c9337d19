from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_read_batches
from rimscreen.core.paging import Paging
from rimscreen.views.receipt_csv import receipt_csv
from rimscreen.views.receipts import (
    LinePaging,
    MissingFiles,
    Receipt,
    Retakes,
    present_missing,
    present_receipt,
    present_retakes,
)
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, download
from rimscreen.web.intake.api import find_batch

blueprint = APIBlueprint("receipt_api", __name__, tag="Intake")


def view_receipt(batch_id: int, paging: LinePaging) -> Receipt:
    batch = find_batch(batch_id)
    receipt = present_receipt(current.programme(), current.reader(), current.user(), batch, paging)
    study_ids = {line.photograph.study_id for line in receipt.lines if line.photograph}
    current.record_view("receipt_viewed", batch_id=batch_id, study_ids=sorted(filter(None, study_ids)))
    return receipt


def view_retakes(batch_id: int, paging: Paging) -> Retakes:
    retakes = present_retakes(current.reader(), current.user(), find_batch(batch_id), paging)
    study_ids = sorted({retake.study_id for retake in retakes.retakes})
    current.record_view("receipt_viewed", batch_id=batch_id, study_ids=study_ids)
    return retakes


@blueprint.get("/batches/<id:batch_id>/receipt")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@blueprint.output(Receipt)
@requires(may_read_batches)
def get_receipt(batch_id: int, paging: LinePaging) -> Receipt:
    """List a batch's files, each with its result."""
    return view_receipt(batch_id, paging)


@blueprint.get("/batches/<id:batch_id>/retakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(Retakes)
@requires(may_read_batches)
def get_retakes(batch_id: int, paging: Paging) -> Retakes:
    """List the eyes to photograph again. `limit` counts studies."""
    return view_retakes(batch_id, paging)


@blueprint.get("/batches/<id:batch_id>/missing")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(MissingFiles)
@requires(may_read_batches)
def get_missing(batch_id: int, paging: Paging) -> MissingFiles:
    """List the manifest's rows for which no file came."""
    missing = present_missing(current.reader(), current.user(), find_batch(batch_id), paging)
    current.record_view("receipt_viewed", batch_id=batch_id)
    return missing


@blueprint.get("/batches/<id:batch_id>/receipt.csv")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_read_batches)
def download_receipt(batch_id: int) -> Response:
    """Download the whole receipt, with the eyes to photograph again at the top. It holds no scores."""
    batch = find_batch(batch_id)
    current.record_view("receipt_viewed", batch_id=batch_id, whole=True)
    return download(
        receipt_csv(current.programme(), current.user(), batch), f"receipt-{batch_id}.csv", "text/csv"
    )
