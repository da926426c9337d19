"""What is said of a file, and what it says of itself, read without decoding a pixel."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, cast

from pydantic import BaseModel
from pydantic_core import to_json

from rimscreen.core.problems import Problem, Unavailable
from rimscreen.intake.extras import Extras
from rimscreen.intake.patterns import Named
from rimscreen.records.examinations import Clinical
from rimscreen.records.people import Person, disagreements
from rimscreen.records.tables.intake import ManifestRow
from rimscreen.records.tables.patients import key_of
from rimscreen.records.tables.studies import EyeSource, Purpose
from rimscreen_models.dicom import Header, Sex, read_header
from rimscreen_models.limits import check_bytes
from rimscreen_models.pictures import read_camera
from rimscreen_models.results import Eye

CHUNK = 1 << 20
PLACEHOLDER = re.compile(r"0+|[\W_]+|anon|anonymous|anonymi[sz]ed|unknown|none|null|n/?a|test", re.IGNORECASE)
SOURCES = {"dicom": "the DICOM tags", "manifest": "the manifest", "name": "the file's name"}
FINGERPRINTED = (
    *("site_id", "sha256", "size", "eye", "issuer", "patient_identifier", "patient_name", "birth_date"),
    *("visit_date", "sop_instance_uid"),
)


class Arrival(BaseModel):
    """Starts with what the upload form says. Each better source is then added: name, manifest, tags."""

    site_id: int
    sha256: str = ""
    size: int = 0
    eye: Eye | None = None
    eye_source: EyeSource | None = None
    issuer: str = ""
    patient_identifier: str | None = None
    patient_name: str | None = None
    name_components: str | None = None
    birth_date: date | None = None
    sex: Sex | None = None
    visit_date: date | None = None
    sop_instance_uid: str | None = None
    series_instance_uid: str | None = None
    study_instance_uid: str | None = None
    accession_number: str | None = None
    camera: str | None = None
    purpose: Purpose = "screening"
    diagnosis: bool | None = None  # in a validation set
    extras: Extras | None = None  # from its manifest row
    row_eye: Eye | None = None
    patient_number: int | None = None  # of the patient who was chosen for it at the chair
    taken_out: bool = False  # of a visit there, so it is held
    contradiction: str | None = None  # holds the file
    remark: str | None = None  # only goes on the receipt

    @property
    def fingerprint(self) -> str:
        """Receipt lines keep it, so these fields and their order can never change."""
        said = to_json({field: getattr(self, field) for field in FINGERPRINTED}).decode()
        return hashlib.sha256(f"{said} {bool(self.contradiction)}".encode()).hexdigest()

    @property
    def patient_key(self) -> str | None:
        return key_of(self.patient_identifier)

    @property
    def person(self) -> Person:
        person = Person(self.issuer, self.patient_name, self.name_components, self.birth_date, self.sex)
        return replace(person, **self.extras.contact()) if self.extras else person

    @property
    def clinical(self) -> Clinical:
        return self.extras.clinical(self.row_eye or self.eye) if self.extras else Clinical()

    def add_name(self, named: Named) -> None:
        self._add(named, "name", named.fault)

    def add_row(self, row: ManifestRow) -> None:
        self._add(row, "manifest", row.fault)
        self.site_id, self.patient_name, self.birth_date = row.site_id, row.patient_name, row.birth_date
        self.camera, self.diagnosis, self.row_eye = row.camera, row.diagnosis, row.eye
        self.extras = Extras.model_validate(row.extras) if row.extras else None

    def add_header(self, header: Header) -> None:
        self.sop_instance_uid, self.camera = header.sop_instance_uid, header.camera or self.camera
        self.series_instance_uid, self.study_instance_uid = (
            header.series_instance_uid,
            header.study_instance_uid,
        )
        self.accession_number = header.accession_number
        if self.patient_identifier and PLACEHOLDER.fullmatch(header.patient_id or ""):
            # An anonymised export, with the real id beside it.
            self._add(Named(None, header.eye, header.visit_date), "dicom", header.eye_conflict)
            return
        if disagreements(self.person, person_in(header)):
            other = "the patient has" if self.patient_number else "the manifest does"
            self.contradiction = f"The DICOM tags give another name or birth date than {other}."
        self._add(Named(header.patient_id, header.eye, header.visit_date), "dicom", header.eye_conflict)
        self.issuer = header.issuer or ""
        self.patient_name = header.patient_name or self.patient_name
        self.birth_date = header.birth_date or self.birth_date
        self.name_components, self.sex = header.name_components, header.sex

    def _add(self, said: Named | ManifestRow, source: EyeSource, fault: str | None) -> None:
        where = SOURCES[source]
        if differ(self.patient_key, key_of(said.patient_identifier)):
            fault = f"There is another patient id in {where} than was given for the file elsewhere."
        if differ(self.eye, said.eye):
            self.remark = f"The eye is taken from {where}, though the other eye was given elsewhere."
        if source == "dicom" and differ(self.visit_date, said.visit_date):
            self.remark = self.remark or "The date is taken from the DICOM tags, though another was given."
        self.contradiction = fault or self.contradiction
        self.patient_identifier = said.patient_identifier or self.patient_identifier
        self.visit_date = said.visit_date or self.visit_date
        if said.eye:
            self.eye, self.eye_source = said.eye, source


def differ(known: object, stated: object) -> bool:
    return bool(known and stated and known != stated)


def person_in(header: Header) -> Person:
    return Person(
        header.issuer or "", header.patient_name, header.name_components, header.birth_date, header.sex
    )


@contextmanager
def spooled(
    stream: IO[bytes], size: int | None, check: Callable[[int], None] = check_bytes
) -> Iterator[IO[bytes]]:
    """The stream as a file that can be read twice. A large one goes to disk."""
    if size:
        check(size)
    file = SpooledTemporaryFile(8 * CHUNK)  # noqa: SIM115
    try:
        while chunk := stream.read(CHUNK):
            try:
                file.write(chunk)
                file.flush()
            except OSError as error:
                raise Unavailable(f"Cannot keep an upload in TMPDIR: {error.strerror}.") from error
            check(file.tell())
        if size and file.tell() < size:
            raise Problem("The connection dropped before the whole file arrived. Send it again.")
        check(file.tell())
        yield file
    finally:
        with suppress(OSError):  # on a full disk, closing tries the last write again
            file.close()


def examine(arrival: Arrival, file: IO[bytes]) -> None:
    file.seek(0)
    sha256 = hashlib.sha256()
    while chunk := file.read(CHUNK):
        sha256.update(chunk)
    arrival.sha256, arrival.size = sha256.hexdigest(), file.tell()
    if header := read_header(cast(BinaryIO, file)):
        arrival.add_header(header)
    else:
        camera = read_camera(file)  # in any case, so that too large a picture is refused at once
        arrival.camera = arrival.camera or camera
