"""Reading DICOM's ids and details from originals that were stored before those were kept."""

import io
import logging
import time

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.registers import lock_registers
from rimscreen.core.originals import read_original
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.intake.arrivals import person_in
from rimscreen.records.people import fill_in
from rimscreen.records.register import with_merged
from rimscreen.records.tables.patients import key_of
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.dicom import Header, read_header
from rimscreen_models.results import Refused

AT_ONCE = 20
SECONDS_OF_READING = 1

log = logging.getLogger(__name__)


def sweep(programme: Programme) -> None:
    deadline = time.monotonic() + SECONDS_OF_READING
    while time.monotonic() < deadline:
        with programme.database.read() as db:
            # In the words of its index, or SQLite would read the whole table at every sweep.
            unread = db.scalars(sa.select(Photograph).where(sa.text("tags_unread")).limit(AT_ONCE)).all()
        if not unread:
            return
        headers = {one.id: _header_of(programme, one) for one in unread}
        with programme.database.write() as db:
            lock_registers(db, {one.site_id for one in unread})
            # Read again, since a patient may have been erased meanwhile.
            still = sa.select(Photograph).where(Photograph.id.in_(headers), Photograph.tags_unread)
            for photograph in db.scalars(still).all():
                photograph.tags_unread = False
                if (header := headers[photograph.id]) and not photograph.erased:
                    _keep(db, photograph, header)


def _header_of(programme: Programme, photograph: Photograph) -> Header | None:
    try:
        return read_header(io.BytesIO(read_original(programme.objects, photograph.sha256)))
    except (NotFound, Refused):
        log.warning("The tags of photograph %d cannot be read from the store.", photograph.id)
        return None


def _keep(db: Session, photograph: Photograph, header: Header) -> None:
    photograph.series_instance_uid = header.series_instance_uid
    photograph.study_instance_uid = header.study_instance_uid
    photograph.accession_number = header.accession_number
    patient = photograph.placement and photograph.placement.study.patient
    # A photograph that was moved to another id says nothing of that patient.
    for record in with_merged(db, patient) if patient and not patient.erased_at else ():
        if record.key == key_of(header.patient_id):
            fill_in(record, person_in(header))
