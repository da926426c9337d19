"""The body of a STOW-RS request: DICOM files as the parts of a `multipart/related` message."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, cast

from rimscreen.core.problems import Problem
from rimscreen.intake.arrivals import CHUNK, spooled
from rimscreen.intake.instances import LONGEST_UID, Offered, receive_instance, status_of
from rimscreen.intake.source_files import Inlet
from rimscreen_models.dicom_tags import is_dicom, texts_in
from rimscreen_models.limits import MAX_BYTES

MAX_PARTS = 10_000
MAX_PART_HEADER_BYTES = 8192
UIDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID")


@dataclass(frozen=True)
class Stowed:
    sop_class_uid: str
    sop_instance_uid: str
    status: int


class Part:
    """A stretch of the body, to be read once."""

    def __init__(self, body: IO[bytes], start: int, size: int) -> None:
        self.body, self.left = body, size
        body.seek(start)

    def read(self, size: int) -> bytes:
        chunk = self.body.read(min(size, self.left))
        self.left -= len(chunk)
        return chunk


def stow(inlet: Inlet, body: IO[bytes], boundary: bytes, study_uid: str | None) -> list[Stowed]:
    """`body` is a file that holds the whole request. If its framing is at fault, nothing is taken."""
    stowed = []
    for start, size in _parts(body, boundary):
        part = cast(IO[bytes], Part(body, start, min(size, MAX_BYTES)))
        with spooled(part, None, lambda _: None) as file:
            class_uid, uid, its_study = texts_in(file, *UIDS)
            fault = None
            if not is_dicom(file):
                fault = "This is not a DICOM file, and STOW-RS takes no other."
            elif study_uid and its_study != study_uid:
                fault = "It is not of the study that the request's address names."
            line = receive_instance(inlet, Offered(uid, file, size, fault))
        stowed.append(Stowed(class_uid[:LONGEST_UID], uid[:LONGEST_UID], status_of(line)))
    return stowed


def _parts(body: IO[bytes], boundary: bytes) -> list[tuple[int, int]]:
    """Where each part's content starts, and its size."""
    delimiter, parts, start = b"\r\n--" + boundary, list[tuple[int, int]](), None
    for at in _places(body, delimiter):
        if start is not None:
            parts.append((start, max(at - start, 0)))
        if len(parts) > MAX_PARTS:
            raise Problem(f"A request may hold {MAX_PARTS:,} instances. Send them in several.")
        body.seek(at + len(delimiter))
        headers = body.read(MAX_PART_HEADER_BYTES)
        if headers.startswith(b"--"):
            if not parts:
                raise Problem("The request holds no instance.")
            return parts
        if (end := headers.find(b"\r\n\r\n")) < 0:
            break
        start = at + len(delimiter) + end + 4
    raise Problem("The request is cut short, or its parts do not use the boundary in its Content-Type.")


def _places(body: IO[bytes], delimiter: bytes) -> Iterator[int]:
    """The first delimiter needs no line break before it, so one is supposed."""
    carried, size = b"\r\n", body.seek(0, os.SEEK_END)
    for offset in range(0, size, CHUNK):
        body.seek(offset)
        window, found = carried + body.read(CHUNK), -1
        while (found := window.find(delimiter, found + 1)) >= 0:
            yield offset - len(carried) + found
        carried = window[1 - len(delimiter) :]
