"""What a file says of itself, read without decoding a pixel."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, cast

from pydantic import BaseModel

from rimscreen.intake.tables import Batch
from rimscreen.problems import Problem, Unavailable
from rimscreen.studies.tables import EyeSource
from rimscreen_models.dicom import read_header
from rimscreen_models.limits import check_bytes
from rimscreen_models.names import eye_from_name
from rimscreen_models.results import Eye

CHUNK = 1 << 20


class Arrival(BaseModel):
    sha256: str
    size: int
    eye: Eye | None = None
    eye_source: EyeSource | None = None
    issuer: str = ""
    patient_identifier: str | None = None
    patient_name: str | None = None
    birth_date: date | None = None
    visit_date: date | None = None
    sop_instance_uid: str | None = None
    camera: str | None = None
    contradiction: str | None = None  # within the file, or between it and the upload form


@contextmanager
def spooled(stream: IO[bytes], size: int | None) -> Iterator[IO[bytes]]:
    """The stream as a file that can be read twice. A large one goes to disk."""
    if size:
        check_bytes(size)
    with SpooledTemporaryFile(8 * CHUNK) as file:
        while chunk := stream.read(CHUNK):
            try:
                file.write(chunk)
            except OSError as error:
                raise Unavailable(f"The server cannot store the file: {error.strerror}.") from error
            check_bytes(file.tell())
        if size and file.tell() < size:
            raise Problem("The connection dropped before the whole file arrived. Send it again.")
        check_bytes(file.tell())
        yield file


def examine(batch: Batch, name: str, file: IO[bytes]) -> Arrival:
    file.seek(0)
    sha256 = hashlib.sha256()
    while chunk := file.read(CHUNK):
        sha256.update(chunk)
    arrival = Arrival(
        sha256=sha256.hexdigest(),
        size=file.tell(),
        patient_identifier=batch.patient_identifier,
        visit_date=batch.visit_date,
    )
    if eye := eye_from_name(name):
        arrival.eye, arrival.eye_source = eye, "name"

    file.seek(0)
    if header := read_header(cast(BinaryIO, file)):
        if header.eye:
            arrival.eye, arrival.eye_source = header.eye, "dicom"
        arrival.contradiction = header.eye_conflict
        if header.patient_id and batch.patient_identifier not in (None, header.patient_id):
            arrival.contradiction = "The file names another patient than the one given with the upload."
        arrival.issuer = header.issuer or ""
        arrival.patient_identifier = header.patient_id or batch.patient_identifier
        arrival.patient_name, arrival.birth_date = header.patient_name, header.birth_date
        arrival.visit_date = header.visit_date or batch.visit_date
        arrival.sop_instance_uid, arrival.camera = header.sop_instance_uid, header.camera
    return arrival
