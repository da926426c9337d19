"""Sending a batch, and managing it."""

import io
import sys
from datetime import date
from typing import Annotated

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_read_batches, may_upload
from rimscreen.core.entry import Entry
from rimscreen.core.paging import Paging
from rimscreen.core.problems import Problem
from rimscreen.intake import answers, batches, parcels, queries
from rimscreen.intake.columns import LONGEST_HEADING, Meaning, WhichColumns
from rimscreen.intake.limits import (
    MAX_COLUMNS,
    MAX_IDENTIFIER_LENGTH,
    MAX_NAME_LENGTH,
    MAX_PARCEL_BYTES,
)
from rimscreen.intake.manifests import Ask
from rimscreen.intake.reception import Reception, Sent
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.studies import Purpose
from rimscreen.views.batches import BatchList, view_batch, view_batches
from rimscreen.views.receipts import BatchView, LineView, present_line
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.intake.uploads import file_name, idempotency_key

blueprint = APIBlueprint("intake_api", __name__, tag="Intake")


class NewBatch(Entry):
    site: str | None = None
    patient_id: str | None = Field(
        None, max_length=MAX_IDENTIFIER_LENGTH, description="Only if every file is of this patient."
    )
    visit_date: date | None = Field(None, description="For the files that do not carry one.")
    pattern: str | None = Field(None, max_length=200, description="Of the file names: `{patient}_{eye}`.")
    purpose: Purpose = Field(
        "screening",
        description="`history` is earlier visits, for comparison, which are never graded. `validation` is "
        "a set whose manifest has a `diagnosis` column, to judge models by.",
    )


class UnsentFile(BaseModel):
    file: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    size: int | None = Field(None, description="In bytes. Leave it out if the file cannot be opened.")


class Asking(BaseModel):
    ask: Ask = Field(
        "if_needed",
        description="When to answer 400 `which_columns` for a manifest, with its headings in `detail`. "
        "`if_unsure` also asks if the eye or date may be in an unknown column, and about a ZIP's manifest.",
    )


class Columns(Entry):
    columns: dict[Annotated[str, Field(max_length=LONGEST_HEADING)], Meaning | None] = Field(
        max_length=MAX_COLUMNS, description="What each heading holds; null if it is not to be read."
    )


class Lines(BaseModel):
    lines: list[LineView]


@blueprint.url_value_preprocessor
def _lift_the_size_limit(endpoint: str | None, _: object) -> None:
    """`Reception` holds the limits instead. This runs before the CSRF check, which opens the body."""
    if endpoint in ("intake_api.send_file", "intake_api.send_manifest"):
        request.max_content_length = sys.maxsize
    elif endpoint == "intake_api.send_parcel":
        request.max_content_length = MAX_PARCEL_BYTES


@blueprint.errorhandler(WhichColumns)
def _ask_which_columns(question: WhichColumns) -> tuple[dict[str, object], int]:
    header = question.header
    examples = [[cell[:60] for cell in cells[: len(header.headings)]] for cells in question.examples]
    detail = {"headings": header.headings, "columns": header.columns, "examples": examples}
    return {"code": question.code, "message": str(question), "detail": detail}, question.status


def _batch(batch_id: int) -> Batch:
    return queries.get_batch(current.reader(), current.user(), batch_id)


def _reception(batch_id: int, ask: Ask = "if_needed") -> Reception:
    return Reception(current.programme(), current.user(), _batch(batch_id), ask)


def _sent(default_name: str = "") -> Sent:
    name = file_name() or default_name
    if not name or request.mimetype.startswith("multipart/"):
        raise Problem("Send the file's bytes as the body, and its name in the File-Name header.")
    # The server has the whole body by now, and this is its own file, in which a ZIP's reader can seek.
    return Sent.of(name, request.input_stream, request.content_length, idempotency_key())


@blueprint.post("/batches")
@blueprint.input(NewBatch, arg_name="new")
@blueprint.output(BatchView, status_code=201)
@requires(may_upload)
def open_batch(new: NewBatch) -> BatchView:
    """Open a batch. Send its manifest if it has one, then its files one by one, and then close it."""
    with current.transaction() as db:
        batch = batches.open_batch(
            db, current.user(), new.site, new.patient_id, new.visit_date, new.pattern, new.purpose
        )
    return view_batch(current.programme(), current.user(), batch.id)


@blueprint.post("/batches/<id:batch_id>/files")
@blueprint.input(Asking, location="query", arg_name="asking")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def send_file(batch_id: int, asking: Asking) -> LineView:
    """Send one file: a photograph, a ZIP, or a spreadsheet, which is a manifest if it lists photographs.

    The body is the file's bytes, as `application/octet-stream`. The `File-Name` header is its name or
    path, as percent-encoded UTF-8. The answer is its line on the receipt, whatever became of it.
    A request that repeats an earlier one's `Idempotency-Key` header adds no second line.
    """
    return present_line(_reception(batch_id, asking.ask).receive(_sent()))


@blueprint.post("/batches/<id:batch_id>/parcel")
@blueprint.output(Lines, status_code=201)
@requires(may_upload)
def send_parcel(batch_id: int) -> Lines:
    """Send up to 32 photographs, and 16 MB, at once. That is several times as fast as one by one.

    The body is one line of JSON, `[{"file": NAME, "size": BYTES, "key": KEY}, …]`, and then the files' bytes
    end to end. A key is optional, and acts as that file's `Idempotency-Key`. Either every file gets its line
    on the receipt, or none does.
    """
    reception = _reception(batch_id)
    files = [
        Sent.of(label.file, io.BytesIO(data), label.size, label.key)
        for label, data in parcels.unwrap(request.get_data(cache=False))
    ]
    return Lines(lines=[present_line(line) for line in reception.receive_parcel(files)])


@blueprint.post("/batches/<id:batch_id>/manifest")
@blueprint.input(Asking, location="query", arg_name="asking")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def send_manifest(batch_id: int, asking: Asking) -> LineView:
    """Send the chosen CSV or XLSX manifest as the body, before its files. It overrides any among them."""
    return present_line(_reception(batch_id, asking.ask).receive_manifest(_sent("manifest")))


@blueprint.post("/batches/<id:batch_id>/columns")
@blueprint.input(Columns, arg_name="said")
@blueprint.output(Columns)
@requires(may_upload)
def name_columns(batch_id: int, said: Columns) -> Columns:
    """Say which of a manifest's columns is which, and then send it.

    The batch's site remembers the answer for every manifest that has all of these headings.
    """
    batch = _batch(batch_id)
    with current.transaction() as db:
        answers.remember(db, current.user(), batch.site_id, said.columns)
    return said


@blueprint.post("/batches/<id:batch_id>/unsent")
@blueprint.input(UnsentFile, arg_name="unsent")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def report_unsent(batch_id: int, unsent: UnsentFile) -> LineView:
    """Put a file that is too large to send, or cannot be opened, on the receipt, as refused."""
    return present_line(_reception(batch_id).note_unsent(unsent.file, unsent.size, idempotency_key()))


@blueprint.post("/batches/<id:batch_id>/close")
@blueprint.output(BatchView)
@requires(may_upload)
def close_batch(batch_id: int) -> BatchView:
    """Close a batch, so that its studies can be graded."""
    batches.close_batch(current.programme().database, current.user(), _batch(batch_id).id)
    return view_batch(current.programme(), current.user(), batch_id)


@blueprint.post("/batches/<id:batch_id>/cancel")
@blueprint.output(BatchView)
@requires(may_read_batches)
def cancel_batch(batch_id: int) -> BatchView:
    """Close a batch and stop its analyses. What has arrived is graded without the model."""
    batches.cancel_batch(current.programme().database, current.user(), batch_id)
    return view_batch(current.programme(), current.user(), batch_id)


@blueprint.post("/batches/<id:batch_id>/retry")
@blueprint.output(BatchView)
@requires(may_read_batches)
def retry_batch(batch_id: int) -> BatchView:
    """Queue a batch's failed and cancelled analyses again."""
    with current.transaction() as db:
        batches.retry_batch(db, current.user(), batch_id)
    return view_batch(current.programme(), current.user(), batch_id)


@blueprint.get("/batches")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(BatchList)
@requires(may_read_batches)
def list_batches(paging: Paging) -> BatchList:
    """List batches, newest first."""
    return view_batches(current.programme(), current.user(), paging)


@blueprint.get("/batches/<id:batch_id>")
@blueprint.output(BatchView)
@requires(may_read_batches)
def get_batch(batch_id: int) -> BatchView:
    """Get a batch's counts and progress."""
    return view_batch(current.programme(), current.user(), batch_id)
