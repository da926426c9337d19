"""The receipt as CSV: the eyes to photograph again, every file, and the manifest's rows with no file."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import TypeVar

from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.records.tables.intake import Batch
from rimscreen.views import receipts
from rimscreen.views.receipts import LinePaging, LineView, MissingFiles, Receipt, Retakes
from rimscreen_models.table import as_text

COLUMNS = ("section", "file", "status", "reason", "patient_id", "visit_date", "eye", "result", "quality")
ROWS_AT_ONCE = 1000

AnyList = TypeVar("AnyList", Receipt, Retakes, MissingFiles)
Cells = dict[str, object]


def receipt_csv(programme: Programme, user: User, batch: Batch) -> Iterator[str]:
    """In pieces, so that a long one is never whole in memory."""
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"  # the mark tells a spreadsheet that this is UTF-8
    with programme.database.read() as db:
        for retakes in _pages(lambda paging: receipts.present_retakes(db, user, batch, paging)):
            for section, exported in ("photograph again", False), ("export again", True):
                yield _text(section, [dict(one) for one in retakes.retakes if one.export_again == exported])
        for receipt in _pages(lambda paging: receipts.present_receipt(db, user, batch, paging, scores=False)):
            yield _text("file", [_cells(line) for line in receipt.lines])
        for rows in _pages(lambda paging: receipts.present_missing(db, user, batch, paging)):
            reason = "No file came for row {} of the manifest."
            yield _text("missing", [dict(row) | {"reason": reason.format(row.row)} for row in rows.missing])


def _pages(read: Callable[[LinePaging], AnyList]) -> Iterator[AnyList]:
    after: int | None = 0
    while after is not None:
        page = read(LinePaging(after=after, limit=ROWS_AT_ONCE))
        yield page
        after = page.next


def _cells(line: LineView) -> Cells:
    cells: Cells = dict(line)
    if photograph := line.photograph:
        cells["reason"] = " ".join(dict.fromkeys(filter(None, (line.reason, photograph.reason))))
        quality = photograph.quality and round(photograph.quality, 2)
        cells |= {"eye": photograph.eye, "result": photograph.status, "quality": quality}
    return cells


def _text(section: str, rows: list[Cells]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows(
        [section, *("" if row.get(column) is None else as_text(str(row[column])) for column in COLUMNS[1:])]
        for row in rows
    )
    return out.getvalue()
