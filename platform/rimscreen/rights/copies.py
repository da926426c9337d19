"""Everything about one patient, as a ZIP to hand to them."""

import csv
import io
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import IO

import jinja2
import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core import formats, zone
from rimscreen.core.database import now
from rimscreen.core.objects import CHUNK_BYTES
from rimscreen.core.originals import read_original
from rimscreen.core.problems import Conflict, NotFound
from rimscreen.core.programme import Programme
from rimscreen.follow_up.diagnosing import attended, masked_from
from rimscreen.pathway.pictures import find_picture
from rimscreen.records import register, research
from rimscreen.records.diagnoses import CONDITIONS
from rimscreen.records.studies import studies_of
from rimscreen.records.tables.deliveries import Delivery, Publication, ResultDestination
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import EYES, Photograph, Study
from rimscreen.reports.letters.showing import LetterView, present_letters
from rimscreen.reports.letters.writing import letters_pdf, sheets_in
from rimscreen.reports.study_report import pdf_of
from rimscreen.settling import queries
from rimscreen.settling.belongings import naming
from rimscreen.trail.search import EventSearch
from rimscreen.trail.viewing import export_events
from rimscreen.views import failsafe_words, grading_words
from rimscreen.views.clinical import ClinicalDay, clinical_lines, present_clinical
from rimscreen.views.due import RecallView, present_recall
from rimscreen.views.follow_ups import FollowUpView, present_follow_up
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import StudyView, present_study
from rimscreen_models.dicom_tags import is_dicom, texts_in
from rimscreen_models.results import Refused
from rimscreen_models.retinas import retina_jpeg
from rimscreen_models.table import as_text

_pages = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)
_pages.filters.update(formats.FILTERS)


class OwnDetails(BaseModel, from_attributes=True):
    identifier: str
    issuer: str
    name: str | None
    birth_date: date | None
    sex: str | None
    address: str | None
    language: str | None
    doctor: str | None
    doctor_address: str | None


class OwnExamination(BaseModel):
    """A visit that has no photograph."""

    site: str
    visit_date: date | None
    clinical: list[ClinicalDay]


class OwnVisit(BaseModel):
    study: StudyView
    clinical: list[ClinicalDay]
    follow_up: FollowUpView
    letters: list[LetterView]
    files: list[str] = []


class OwnRecord(BaseModel):
    made_at: datetime
    details: OwnDetails
    merged_records: list[OwnDetails]
    research_opt_out: bool
    recall: RecallView
    results_sent_to: list[str] = Field(description="Archives and health records.")
    visits: list[OwnVisit] = []
    examinations: list[OwnExamination] = []
    letters: list[str] = []
    remarks: list[str] = Field([], description="What is not in the ZIP, or not as it was sent.")


def copy_of(programme: Programme, user: User, number: int) -> Iterator[bytes]:
    """It is made whole first, so that a fault is an error and not a short file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with zipfile.ZipFile(file, "w") as archive:
            with showing(programme, user) as db:
                patient = register.surviving(db, queries.get(db, user, Patient, number))
                record = Copier(programme, db, user, patient, archive).copy()
                note_view(db, "record_downloaded", patient_id=patient.id)
            archive.writestr("who-saw-it.csv", _trail(programme, user, patient.id), zipfile.ZIP_DEFLATED)
            archive.writestr("record.json", record.model_dump_json(indent=2), zipfile.ZIP_DEFLATED)
            words = {
                "grading": grading_words,
                "failsafe": failsafe_words,
                "conditions": CONDITIONS,
                "eyes": EYES,
                "clinical_lines": clinical_lines,
            }
            archive.writestr("index.html", _pages.get_template("copy.html").render(record=record, **words))
    except BaseException:
        file.close()
        raise
    return _chunks(file)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _trail(programme: Programme, user: User, number: int) -> str:
    """Without the events' details, which may list other patients."""
    out = io.StringIO()
    out.write("\ufeff")  # tells a spreadsheet that this is UTF-8
    writer = csv.writer(out)
    writer.writerow(["when", "who", "what", "study"])
    for page in export_events(programme, user, EventSearch(patient_number=number)):
        for one in page:
            when = zone.local(one.created_at).isoformat(timespec="seconds")
            writer.writerow([when, as_text(one.actor), one.action, one.study_id])
    return out.getvalue()


class Copier:
    def __init__(
        self, programme: Programme, db: Session, user: User, patient: Patient, archive: zipfile.ZipFile
    ) -> None:
        self.programme, self.db, self.user, self.patient, self.archive = programme, db, user, patient, archive
        self.records = register.with_merged(db, patient)
        self.remarks: list[str] = []

    def copy(self) -> OwnRecord:
        db, ids = self.db, [one.id for one in self.records]
        theirs = studies_of(self.user).where(Study.patient_id == self.patient.id)
        studies = db.scalars(theirs.order_by(Study.visit_date, Study.id)).all()
        told = sa.select(ResultDestination.name).join(Delivery).join(Publication).distinct()
        told = told.where(Publication.patient_id.in_(ids), Delivery.delivered_at.is_not(None))
        if db.scalar(sa.select(sa.exists().where(naming(Line, self.records), Line.status == "held"))):
            self.remarks.append("Some files with this id are left out, until it is settled whose they are.")
        visits = [self._visit(study) for study in studies]
        return OwnRecord(
            made_at=now(),
            details=OwnDetails.model_validate(self.patient),
            merged_records=[OwnDetails.model_validate(one) for one in self.records[1:]],
            research_opt_out=research.has_opted_out(db, self.patient.id),
            recall=present_recall(db, self.patient),
            results_sent_to=sorted(db.scalars(told)),
            visits=visits,
            examinations=self._examinations(ids),
            letters=self._letters(ids),
            remarks=self.remarks,
        )

    def _visit(self, study: Study) -> OwnVisit:
        view = present_study(self.user, study, "printed")
        if view.in_their_hands:
            raise Conflict("You are grading one of this patient's studies. Finish or release it first.")
        if attended(self.db, study.id) and masked_from(self.db, self.user, [study.id]):
            self.remarks.append(
                f"Study {study.id} is being graded, so any hospital diagnosis of it is left out."
            )
        visit = OwnVisit(
            study=view,
            clinical=present_clinical(self.db, study.id).days,
            follow_up=present_follow_up(self.db, self.user, view),
            letters=present_letters(self.db, view),
        )
        folder = f"visits/{study.visit_date or 'undated'}-study-{study.id}"
        visit.files.append(self._add(f"{folder}/report.pdf", pdf_of(self.programme, self.db, view)))
        for placement in study.placements:
            side = EYES[placement.eye] if placement.eye else "unknown"
            name = f"{folder}/{side}-eye-{placement.photograph_id}"
            visit.files += self._photograph(placement.photograph, name)
        return visit

    def _examinations(self, patient_ids: list[int]) -> list[OwnExamination]:
        examined = sa.exists().where(Examination.study_id == Study.id, Examination.replaced_at.is_(None))
        visits = sa.select(Study).where(Study.patient_id.in_(patient_ids), Study.state == "empty", examined)
        return [
            OwnExamination(
                site=one.site.name, visit_date=one.visit_date, clinical=present_clinical(self.db, one.id).days
            )
            for one in self.db.scalars(visits.order_by(Study.visit_date, Study.id)).all()
        ]

    def _photograph(self, photograph: Photograph, name: str) -> Sequence[str]:
        line = self.db.scalar(sa.select(Line).filter_by(photograph_id=photograph.id).order_by(Line.id))
        with suppress(NotFound, Refused):
            data = read_original(self.programme.objects, photograph.sha256)
            if not self._names_another(line, data):
                suffix = ".dcm" if is_dicom(io.BytesIO(data)) else _suffix(line.file if line else "")
                return [self._add(name + suffix, data)]
            if picture := find_picture(self.programme.objects, photograph.sha256, "full"):
                added = self._add(f"{name}.jpg", retina_jpeg(picture))
                self.remarks.append(f"{added} shows the retina alone, since its file came under another id.")
                return [added]
        self.remarks.append(f"Photograph {photograph.id} is missing or damaged in the store.")
        return []

    def _names_another(self, line: Line | None, data: bytes) -> bool:
        """Then its tags, or what the camera printed on it, may be that person's."""
        stated = {line.patient_key if line else None}
        if is_dicom(file := io.BytesIO(data)):
            stated.update(map(key_of, texts_in(file, "PatientID")))
        return bool(stated - {None, *(one.key for one in self.records)})

    def _letters(self, patient_ids: list[int]) -> list[str]:
        """Those that were addressed to them, word for word."""
        printed = (
            Letter.patient_id.in_(patient_ids) & Letter.content.is_not(None) & (Letter.state != "dropped")
        )
        return [
            self._add(
                f"letters/{zone.day_of(one.sent_at or one.created_at)}-letter-{one.id}.pdf",
                letters_pdf(self.db, f"Letter {one.id}", sheets_in(one.content), "Copy for the record."),
            )
            for one in self.db.scalars(sa.select(Letter).where(printed).order_by(Letter.id)).all()
        ]

    def _add(self, name: str, data: bytes) -> str:
        self.archive.writestr(name, data)
        return name


def _suffix(file_name: str) -> str:
    """The rest of the name is not given, since a path may name other patients."""
    suffix = PurePosixPath(file_name).suffix.lower()
    return suffix if suffix[1:].isalnum() and suffix.isascii() and len(suffix) <= 6 else ""
