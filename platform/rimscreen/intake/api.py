import sys
from datetime import date
from urllib.parse import unquote

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel, ConfigDict, Field

from rimscreen.accounts.permissions import may_read_batches, may_upload
from rimscreen.intake import actions, queries
from rimscreen.intake.identity import MAX_IDENTIFIER_LENGTH
from rimscreen.intake.presenters import (
    BatchView,
    LineView,
    Receipt,
    present_batches,
    present_line,
    present_receipt,
)
from rimscreen.intake.tables import Batch
from rimscreen.paging import Paging
from rimscreen.problems import Problem
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("intake_api", __name__, tag="Intake")


class NewBatch(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    site: str | None = None
    patient_id: str | None = Field(
        None, max_length=MAX_IDENTIFIER_LENGTH, description="Only if every file is of this patient."
    )
    visit_date: date | None = Field(None, description="For the files that do not carry one.")


class UnsentFile(BaseModel):
    file: str = Field(min_length=1, max_length=4096)
    size: int | None = Field(None, description="In bytes. Leave it out if the file cannot be opened.")


def find_batch(batch_id: int) -> Batch:
    return queries.get_batch(current.reader(), current.user(), batch_id)


def view_batch(batch_id: int) -> BatchView:
    return present_batches(current.reader(), [find_batch(batch_id)])[0]


def view_receipt(batch_id: int, paging: Paging) -> Receipt:
    batch = find_batch(batch_id)
    receipt = present_receipt(current.programme(), current.reader(), current.user(), batch, paging)
    study_ids = {line.photograph.study_id for line in receipt.lines if line.photograph}
    current.record_view("receipt_viewed", batch_id=batch_id, study_ids=sorted(filter(None, study_ids)))
    return receipt


@blueprint.post("/batches")
@blueprint.input(NewBatch, arg_name="new")
@blueprint.output(BatchView, status_code=201)
@requires(may_upload)
def open_batch(new: NewBatch) -> BatchView:
    """Open a batch. Send its files one by one, and then close it."""
    with current.transaction() as db:
        batch = actions.open_batch(db, current.user(), new.site, new.patient_id, new.visit_date)
    return view_batch(batch.id)


@blueprint.post("/batches/<id:batch_id>/files")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def send_file(batch_id: int) -> LineView:
    """Send one file.

    The body is the file's bytes, as `application/octet-stream`. The `File-Name` header is its name or
    path, as percent-encoded UTF-8. The answer is its line on the receipt, whatever became of it.
    """
    batch = find_batch(batch_id)
    # WSGI reads headers as Latin-1, and curl sends a name as it is typed.
    name = unquote(request.headers.get("File-Name", "").encode("latin-1"))
    if not name or request.mimetype.startswith("multipart/"):
        raise Problem("Send the file's bytes as the body, and its name in the File-Name header.")
    request.max_content_length = sys.maxsize  # `receive` holds the limit, and puts the file on the receipt
    line = actions.receive(
        current.programme(), current.user(), batch, name, request.stream, request.content_length
    )
    return present_line(line)


@blueprint.post("/batches/<id:batch_id>/unsent")
@blueprint.input(UnsentFile, arg_name="unsent")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def report_unsent(batch_id: int, unsent: UnsentFile) -> LineView:
    """Put a file that is too large to send, or cannot be opened, on the receipt, as refused."""
    database, batch = current.programme().database, find_batch(batch_id)
    return present_line(actions.note_unsent(database, current.user(), batch, unsent.file, unsent.size))


@blueprint.post("/batches/<id:batch_id>/close")
@blueprint.output(BatchView)
@requires(may_upload)
def close_batch(batch_id: int) -> BatchView:
    """Close a batch, so that its studies can be graded."""
    with current.transaction() as db:
        actions.close_batch(db, current.user(), queries.get_batch(db, current.user(), batch_id).id)
    return view_batch(batch_id)


@blueprint.get("/batches/<id:batch_id>")
@blueprint.output(BatchView)
@requires(may_read_batches)
def get_batch(batch_id: int) -> BatchView:
    """Get a batch's counts. It is finished when it is closed and none is pending."""
    return view_batch(batch_id)


@blueprint.get("/batches/<id:batch_id>/receipt")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(Receipt)
@requires(may_read_batches)
def get_receipt(batch_id: int, paging: Paging) -> Receipt:
    """List a batch's files, each with its result."""
    return view_receipt(batch_id, paging)
