"""What an upload's headers say, before its body has come."""

from urllib.parse import unquote

from flask import request

from rimscreen.core.problems import Problem
from rimscreen.intake import batches, queries
from rimscreen.intake.limits import MAX_ARCHIVE_BYTES, MAX_KEY_LENGTH, MAX_PARCEL_BYTES
from rimscreen.intake.names import is_archive
from rimscreen.intake.receipts import check_open
from rimscreen.web import current
from rimscreen_models.limits import MAX_BYTES


def expect_body() -> int | None:
    """For an upload whose body is still arriving: keeps its batch open, and gives the most it may bring."""
    if request.endpoint == "dicomweb.store":
        return MAX_ARCHIVE_BYTES
    if request.endpoint == "folder_api.send_file":
        return MAX_BYTES
    if request.endpoint not in ("intake_api.send_file", "intake_api.send_manifest", "intake_api.send_parcel"):
        return None
    batch = queries.get_batch(current.reader(), current.user(), (request.view_args or {})["batch_id"])
    check_open(batch)
    batches.keep_open(current.programme().database, batch)
    if request.endpoint == "intake_api.send_parcel":
        return MAX_PARCEL_BYTES
    return MAX_ARCHIVE_BYTES if is_archive(file_name()) else MAX_BYTES


def file_name() -> str:
    # WSGI reads headers as Latin-1, and curl sends a name as it is typed.
    return unquote(request.headers.get("File-Name", "").encode("latin-1"))


def idempotency_key() -> str | None:
    key = request.headers.get("Idempotency-Key") or None
    if key and (len(key) > MAX_KEY_LENGTH or "/" in key):
        raise Problem(f"An Idempotency-Key has at most {MAX_KEY_LENGTH} characters, and no slash.")
    return key
