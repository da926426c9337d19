"""Looking at batches and their receipts."""

from collections.abc import Iterator

from pydantic import BaseModel

from rimscreen.accounts.tables import User
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.programme import Programme
from rimscreen.intake.queries import batches_of, get_batch
from rimscreen.views import receipts
from rimscreen.views.receipt_csv import receipt_csv
from rimscreen.views.receipts import BatchView, LinePaging, MissingFiles, Receipt, Retakes
from rimscreen.views.shown import note_view, showing

ROWS_ABOVE_THE_FILES = 10


class BatchList(BaseModel):
    batches: list[BatchView]
    next: int | None


class WholeBatch(BaseModel):
    batch: BatchView
    retakes: Retakes
    missing: MissingFiles
    receipt: Receipt


def view_batches(programme: Programme, user: User, paging: Paging) -> BatchList:
    with showing(programme, user) as db:
        page = page_of(db, batches_of(user), paging, newest_first=True)
        return BatchList(batches=receipts.present_batches(db, page.rows), next=page.next)


def view_batch(programme: Programme, user: User, batch_id: int) -> BatchView:
    with showing(programme, user) as db:
        return receipts.present_batch(db, user, get_batch(db, user, batch_id))


def view_whole_batch(programme: Programme, user: User, batch_id: int, paging: LinePaging) -> WholeBatch:
    """A page of its receipt, under the first few retakes and missing files."""
    with showing(programme, user) as db:
        batch, few = get_batch(db, user, batch_id), Paging(limit=ROWS_ABOVE_THE_FILES)
        # The counts first: if they say that the batch is finished, the lines read after them are too.
        counts = receipts.present_batch(db, user, batch)
        retakes = receipts.present_retakes(db, user, batch, few)
        missing = receipts.present_missing(db, user, batch, few)
    receipt = view_receipt(programme, user, batch_id, paging)
    return WholeBatch(batch=counts, retakes=retakes, missing=missing, receipt=receipt)


def view_receipt(programme: Programme, user: User, batch_id: int, paging: LinePaging) -> Receipt:
    with showing(programme, user) as db:
        receipt = receipts.present_receipt(db, user, get_batch(db, user, batch_id), paging)
        study_ids = {line.photograph.study_id for line in receipt.lines if line.photograph}
        note_view(db, "receipt_viewed", batch_id=batch_id, study_ids=sorted(filter(None, study_ids)))
        return receipt


def view_retakes(programme: Programme, user: User, batch_id: int, paging: Paging) -> Retakes:
    with showing(programme, user) as db:
        found = receipts.present_retakes(db, user, get_batch(db, user, batch_id), paging)
        study_ids = {one.study_id for one in found.retakes} | {one.study_id for one in found.absent}
        note_view(db, "receipt_viewed", batch_id=batch_id, study_ids=sorted(study_ids))
        return found


def view_missing(programme: Programme, user: User, batch_id: int, paging: Paging) -> MissingFiles:
    with showing(programme, user) as db:
        note_view(db, "receipt_viewed", batch_id=batch_id)
        return receipts.present_missing(db, user, get_batch(db, user, batch_id), paging)


def export_receipt(programme: Programme, user: User, batch_id: int) -> Iterator[str]:
    with showing(programme, user) as db:
        note_view(db, "receipt_viewed", batch_id=batch_id, whole=True)
        return receipt_csv(programme, user, get_batch(db, user, batch_id))
