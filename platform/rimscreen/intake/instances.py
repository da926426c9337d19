"""A DICOM instance that came by C-STORE or STOW-RS, and the status that answers it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, BinaryIO, cast

import sqlalchemy as sa

from rimscreen.intake.arrivals import Arrival, examine, spooled
from rimscreen.intake.reception import Sent
from rimscreen.intake.source_files import Inlet
from rimscreen.records.tables.intake import Batch, Line
from rimscreen_models.dicom import NotAPhotograph, read_header
from rimscreen_models.dicom_tags import texts_in
from rimscreen_models.limits import MAX_BYTES
from rimscreen_models.results import Refused

SUCCESS = 0x0000
NOT_AUTHORISED = 0x0124
OUT_OF_RESOURCES = 0xA700  # the sender keeps it, and tries again
CANNOT_UNDERSTAND = 0xC000
LONGEST_UID = 64

_LAST_REFUSED = (
    sa.select(Line)
    .where(Line.status == "refused", Line.file == sa.bindparam("name"), Line.sha256.is_(None))
    .where(sa.exists().where(Batch.id == Line.batch_id, Batch.source_id == sa.bindparam("source_id")))
    .order_by(Line.id.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Offered:
    uid: str
    file: IO[bytes]  # past the limit, only its start
    size: int
    fault: str | None = None  # why it is refused, whatever it holds

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.fault:
            raise Refused(self.fault)
        # An archive may pass our own copy of a JPEG back, which would have its study graded again.
        if self.uid.startswith("2.25.") and texts_in(self.file, "Manufacturer") == ["Rimscreen"]:
            raise NotAPhotograph("Rimscreen itself made it, for an archive")
        self.file.seek(0)
        if self.size > MAX_BYTES:  # a scan that is no photograph is acknowledged, however large
            read_header(cast(BinaryIO, self.file))
        yield self.file

    def whose(self) -> str | None:
        """Its name is only a UID, so without this nobody could tell whom to photograph again."""
        return texts_in(self.file, "PatientID")[0] or None


def receive_instance(inlet: Inlet, instance: Offered) -> Line:
    name = f"{instance.uid[:LONGEST_UID] or 'unnamed'}.dcm"
    sent = Sent(name, instance.open, instance.size, whose=instance.whose)
    return _refused_before(inlet, sent) or inlet.receive(sent)


def status_of(line: Line) -> int:
    """A refused file is not kept, so its sender must not be told that it is."""
    return CANNOT_UNDERSTAND if line.status == "refused" else SUCCESS


def _refused_before(inlet: Inlet, sent: Sent) -> Line | None:
    """A camera may offer a refused file every minute for weeks. Failsafe lists it once."""
    with inlet.programme.database.read() as db:
        line = db.scalar(_LAST_REFUSED, {"name": sent.name, "source_id": inlet.source_id})
    if line is None:
        return None
    try:
        with sent.open() as stream, spooled(stream, sent.size) as file:
            examine(Arrival(site_id=line.site_id), file)
    except Refused as refusal:
        return line if (str(refusal), sent.whose()) == (line.reason, line.patient_identifier) else None
    return None
