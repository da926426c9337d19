from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_see_scores
from rimscreen.accounts.tables import User
from rimscreen.intake import queries
from rimscreen.intake.tables import Batch, Line, LineStatus
from rimscreen.paging import Paging, page_of
from rimscreen.programme import Programme
from rimscreen.studies.presenters import PhotographView, present_photograph
from rimscreen_models.limits import MAX_BYTES


class BatchView(BaseModel):
    id: int
    site: str
    uploader: str
    created_at: datetime
    closed: bool
    max_bytes: int = Field(MAX_BYTES, description="The largest file that it takes.")
    received: int = Field(0, description="The sum of the next five.")
    accepted: int = 0
    duplicate: int = 0
    refused: int = 0
    held: int = 0
    skipped: int = 0
    pending: int = Field(0, description="Accepted and duplicate files that await an analysis.")


class LineView(BaseModel):
    id: int
    file: str
    status: LineStatus
    reason: str | None
    photograph: PhotographView | None = Field(None, description="For a duplicate, the original.")


class Receipt(BaseModel):
    lines: list[LineView]
    next: int | None


def present_batches(db: Session, batches: Sequence[Batch]) -> list[BatchView]:
    counts = queries.count_lines(db, batches)
    return [
        BatchView(
            id=batch.id,
            site=batch.site.name,
            uploader=batch.uploader.name,
            created_at=batch.created_at,
            closed=batch.closed_at is not None,
            **counts[batch.id],
        )
        for batch in batches
    ]


def present_line(line: Line, photograph: PhotographView | None = None) -> LineView:
    return LineView(id=line.id, file=line.file, status=line.status, reason=line.reason, photograph=photograph)


def present_receipt(programme: Programme, db: Session, user: User, batch: Batch, paging: Paging) -> Receipt:
    page = page_of(db, queries.lines_of(batch), paging, newest_first=False)
    scores = may_see_scores(user)
    lines = [
        present_line(
            line, present_photograph(programme, line.photograph, scores=scores) if line.photograph else None
        )
        for line in page.rows
    ]
    return Receipt(lines=lines, next=page.next)
