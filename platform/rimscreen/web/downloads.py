"""Lists as CSV, streamed so that a long one is never whole in memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from flask import Response, stream_with_context
from pydantic import BaseModel

from rimscreen_models.table import as_text


def csv_download(name: str, model: type[BaseModel], pages: Iterable[Sequence[BaseModel]]) -> Response:
    """A column for each of the model's fields."""

    def pieces() -> Iterator[str]:
        yield (
            "\ufeff" + ",".join(model.model_fields) + "\r\n"
        )  # the mark tells a spreadsheet that it is UTF-8
        for page in pages:
            out = io.StringIO()
            csv.writer(out).writerows([_cell(value) for _, value in row] for row in page)
            yield out.getvalue()

    saved_as = {"Content-Disposition": f"attachment; filename={name}.csv"}
    return Response(stream_with_context(pieces()), 200, saved_as, "text/csv")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list | dict):
        value = json.dumps(value) if isinstance(value, dict) else ", ".join(map(str, value))
    return "" if value is None else as_text(str(value))
