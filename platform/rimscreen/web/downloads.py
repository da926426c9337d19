"""Answers that are files."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain

from apiflask import FileSchema
from flask import Response, stream_with_context
from pydantic import BaseModel

from rimscreen.core import zone
from rimscreen_models.table import as_text

A_FILE = FileSchema(type="string", format="binary")


def download(
    content: bytes | Iterable[bytes] | Iterable[str], name: str, media_type: str, how: str = "attachment"
) -> Response:
    return Response(content, mimetype=media_type, headers={"Content-Disposition": f"{how}; filename={name}"})


def inline_pdf(pdf: bytes, name: str) -> Response:
    response = download(pdf, name, "application/pdf", "inline")
    # A browser may hold its own PDF viewer to the policy that pages have.
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return response


def csv_download(name: str, model: type[BaseModel], pages: Iterable[Sequence[BaseModel]]) -> Response:
    """A column for each of the model's fields. It is streamed, so a long list is never whole in memory."""
    rest = iter(pages)
    first = next(rest, [])  # now, so that a fault is an error and not a short file

    def pieces() -> Iterator[str]:
        yield (
            "\ufeff" + ",".join(model.model_fields) + "\r\n"
        )  # the mark tells a spreadsheet that it is UTF-8
        for page in chain([first], rest):
            out = io.StringIO()
            csv.writer(out).writerows([_cell(value) for _, value in row] for row in page)
            yield out.getvalue()

    return download(stream_with_context(pieces()), f"{name}.csv", "text/csv")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return zone.local(value).isoformat(timespec="seconds")
    if isinstance(value, list | dict):
        value = json.dumps(value) if isinstance(value, dict) else ", ".join(map(str, value))
    return "" if value is None else as_text(str(value))
