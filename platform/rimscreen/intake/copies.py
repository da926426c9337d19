"""One DICOM instance that comes by two ways. Each way writes its own bytes round the same pixels."""

import hashlib
import io
from typing import IO, BinaryIO, cast

import pydicom
import sqlalchemy as sa
from pydicom.encaps import generate_fragments

from rimscreen.core.originals import read_original
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.intake.arrivals import Arrival
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.dicom import read_header
from rimscreen_models.limits import MAX_COMPRESSED_BYTES


def original_of(programme: Programme, arrival: Arrival, file: IO[bytes]) -> Photograph | None:
    """A photograph in other bytes with the same UID, patient, eye, date and pixel data."""
    if not arrival.sop_instance_uid or arrival.size > MAX_COMPRESSED_BYTES:
        return None
    same = sa.select(Photograph).filter_by(sop_instance_uid=arrival.sop_instance_uid)
    with programme.database.read() as db:
        found = db.scalars(same).all()
    for one in found:
        comparable = one.site_id == arrival.site_id and not one.refusal and one.size <= MAX_COMPRESSED_BYTES
        if comparable and one.sha256 != arrival.sha256:
            try:
                stored = _essence(io.BytesIO(read_original(programme.objects, one.sha256)))
            except NotFound:
                continue
            if stored and stored == _essence(file):
                return one
    return None


def _essence(file: IO[bytes]) -> tuple[object, ...] | None:
    try:
        file.seek(0)
        header = read_header(cast(BinaryIO, file))
        tags = pydicom.dcmread(
            cast(BinaryIO, file), force=True, specific_tags=["Rows", "PhotometricInterpretation", "PixelData"]
        )
        pixels = tags.PixelData
        if tags["PixelData"].is_undefined_length:  # its first item is a table of offsets, which is optional
            pixels = b"".join(list(generate_fragments(pixels))[1:])
        return header, tags.Rows, tags.PhotometricInterpretation, hashlib.sha256(pixels).digest()
    except Exception:  # pydicom fails in many ways, and then the file is held for a person
        return None
