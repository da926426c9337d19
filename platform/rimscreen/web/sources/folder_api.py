"""What `rimscreen watch` calls."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import IO

from apiflask import APIBlueprint
from flask import request
from pydantic import Field

from rimscreen.accounts.permissions import may_upload
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.intake import dates, sources
from rimscreen.intake.patterns import Pattern
from rimscreen.intake.reception import Sent
from rimscreen.intake.source_files import Inlet
from rimscreen.records.tables.sources import Source
from rimscreen.views.receipts import LineView, present_line
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.intake.uploads import file_name

blueprint = APIBlueprint("folder_api", __name__, tag="Sources")


class WatchedFolder(Entry):
    name: str = Field(min_length=1, max_length=100, description="What the Sources page calls it.")
    site: str | None = None


class FolderFile(WatchedFolder):
    pattern: str | None = Field(None, max_length=200, description="Of the file names: `{patient}_{eye}`.")
    visit_date: date | None = Field(None, description="If the file and its name carry none.")
    unsent: bool = Field(False, description="It is too large or cannot be opened, so the body is empty.")
    size: int | None = Field(None, description="Of a file that is too large to send.")


@blueprint.url_value_preprocessor
def _lift_the_size_limit(endpoint: str | None, _: object) -> None:
    if endpoint == "folder_api.send_file":
        request.max_content_length = sys.maxsize


def _source(folder: WatchedFolder) -> Source:
    database, user = current.programme().database, current.user()
    return sources.with_token(database, user, "folder", folder.name, folder.site, request.remote_addr)


@contextmanager
def _body() -> Iterator[IO[bytes]]:
    request.input_stream.seek(0)
    yield request.input_stream


@blueprint.post("/folders/heartbeat")
@blueprint.input(WatchedFolder, arg_name="folder")
@blueprint.output(WatchedFolder)
@requires(may_upload)
def beat(folder: WatchedFolder) -> WatchedFolder:
    """Say that a folder is being watched. The first call makes it a source."""
    _source(folder)
    return folder


@blueprint.post("/folders/files")
@blueprint.input(FolderFile, location="query", arg_name="file")
@blueprint.output(LineView, status_code=201)
@requires(may_upload)
def send_file(file: FolderFile) -> LineView:
    """Send one file from a watched folder, as to a batch. The server opens and closes the batches."""
    if not (name := file_name()) or request.mimetype.startswith("multipart/"):
        raise Problem("Send the file's bytes as the body, and its name in the File-Name header.")
    if file.pattern:
        Pattern(file.pattern)
    # With a camera's clock that wrong, the file is held for want of a date.
    visit_date = None if file.visit_date and dates.implausible(file.visit_date) else file.visit_date
    inlet = Inlet(current.programme(), current.user(), _source(file).id, file.pattern or None, visit_date)
    sent = Sent.unsent(name, file.size) if file.unsent else Sent(name, _body, request.content_length)
    return present_line(inlet.receive(sent))
