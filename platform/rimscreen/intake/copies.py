"""One DICOM instance that comes by two ways. Each way writes its own bytes round the same pixels."""

import hashlib
import io
from typing import IO, BinaryIO, cast

import sqlalchemy as sa

from rimscreen.core.originals import read_original
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.intake.arrivals import Arrival
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.dicom import read_header
from rimscreen_models.dicom_pixels import pixel_data
from rimscreen_models.dicom_tags import tags_and_pixels, text_of
from rimscreen_models.limits import MAX_COMPRESSED_BYTES

AS_SHOWN = ("Rows", "Columns", "PhotometricInterpretation", "PatientOrientation", "PixelAspectRatio")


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
        with tags_and_pixels(file) as (tags, rest):
            pixels, _ = pixel_data(tags, rest)
        return header, [text_of(tags, name) for name in AS_SHOWN], hashlib.sha256(pixels).digest()
    except Exception:  # pydicom fails in many ways, and then the file is held for a person
        return None
