"""Which DICOM study each photograph of a result is in, and a copy of it where the camera made none."""

import io
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from pydicom import Dataset, uid
from sqlalchemy.orm import Session

from rimscreen.core.originals import read_original
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.deliveries.faults import NotTaken
from rimscreen.deliveries.words import name_for
from rimscreen.records.people import Person, compare, disagreements
from rimscreen.records.published import Published
from rimscreen.records.register import patients_called, with_merged
from rimscreen.records.results import Measured, Result
from rimscreen.records.tables.deliveries import Publication, ResultDestination
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Placement, Study
from rimscreen_models.dicom import read_header
from rimscreen_models.dicom_tags import PHOTOGRAPH_CLASSES, is_dicom, tags_and_pixels, text_of

Filing = dict[str, str]  # the patient's and the study's attributes, by keyword

FROM_THE_CAMERA = (
    *("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName"),
)
LONGEST = 64  # characters of an id, or of one spelling of a name

log = logging.getLogger(__name__)


@dataclass
class Shot:
    """One photograph of a result."""

    measured: Measured
    data: bytes
    filing: Filing
    tags: Dataset | None  # if the camera's own instance is under this patient
    mislabelled: bool  # it was once someone else's, whose name may be printed on it


def uid_for(publication: Publication, *what: object) -> str:
    return f"2.25.{name_for(publication, *what).int}"


def shots_of(
    programme: Programme, db: Session, publication: Publication, content: Published, result: Result
) -> tuple[Filing, list[Shot]]:
    """With the study for the report: the camera's first, or else one of our own."""
    own = own_filing(publication, content)
    shots = list(_read(programme, db, publication, result, own))
    from_cameras = sorted((one for one in shots if one.tags), key=lambda one: one.measured.photograph.id)
    filing = from_cameras[0].filing if from_cameras else own
    for shot in shots:
        shot.filing = shot.filing if shot.tags else filing
    return filing, shots


def own_filing(publication: Publication, content: Published) -> Filing:
    if len(publication.identifier) > LONGEST or re.search(r"[\\\x00-\x1f]", publication.identifier):
        raise NotTaken(f"DICOM cannot hold a patient id with a backslash, or of over {LONGEST} characters.")
    name = publication.name_components or re.sub("[=^]", " ", publication.name or "")
    return dict.fromkeys(FROM_THE_CAMERA, "") | {
        "PatientID": publication.identifier,
        "IssuerOfPatientID": plain(publication.issuer),
        "PatientName": "=".join(map(plain, name.split("=")[:3])),
        "PatientBirthDate": f"{publication.birth_date:%Y%m%d}" if publication.birth_date else "",
        "PatientSex": publication.sex or "",
        "StudyInstanceUID": uid_for(publication, "study"),
        "StudyDate": f"{content.visit_date:%Y%m%d}" if content.visit_date else "",
        "StudyID": str(publication.study_id),
    }


def has_namesake(db: Session, destination: ResultDestination, publication: Publication) -> bool:
    """Someone whom the archive would take for the patient: a twin, or the same id in another register."""
    sites = {link.site.register_id: link.site_id for link in destination.links}.values()
    others = {one for site_id in sites for one in patients_called(db, site_id, publication.identifier)}
    for other in others - {publication.patient}:
        agree = compare(other, publication.patient)
        told_apart = agree.pop("issuer", True) is False
        if not (told_apart or (agree and all(agree.values()))):
            return True
    return False


def plain(text: str) -> str:
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode()[:LONGEST].decode(errors="ignore")


def _read(
    programme: Programme, db: Session, publication: Publication, result: Result, own: Filing
) -> Iterator[Shot]:
    patient = publication.patient
    for measured in result.photographs:
        photograph = measured.photograph
        if photograph.refusal or not (measured.eye and measured.analysis):
            continue
        try:
            data = read_original(programme.objects, photograph.sha256)
        except NotFound:  # the result must still go, and its report says that the picture is missing
            log.error("Photograph %d is lost or damaged, so a result goes without it.", photograph.id)
            continue
        shot = Shot(measured, data, own, None, _was_anothers(db, patient, photograph.id))
        if is_dicom(file := io.BytesIO(data)):
            if not _names(db, file, patient):
                shot.mislabelled = True
            else:
                with tags_and_pixels(file) as (tags, _):
                    if _can_be_cited(tags):
                        stated = {name: text_of(tags, name) or "" for name in FROM_THE_CAMERA}
                        shot.tags, shot.filing = tags, own | stated
        yield shot


def _names(db: Session, file: io.BytesIO, patient: Patient) -> bool:
    """Otherwise the camera's study is filed under another id, and an archive would put our report there."""
    header = read_header(file)
    if header is None or key_of(header.patient_id) != patient.key:
        return False
    differ = disagreements(Person(header.issuer or "", header.patient_name, None, header.birth_date), patient)
    # Unless there are twins, another name or birth date is one that has since been put right.
    has_twin = differ and len(patients_called(db, patient.site_id, patient.identifier)) > 1
    return "issuer" not in differ and not has_twin


def _can_be_cited(tags: Dataset) -> bool:
    names = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"
    has_uids = all(re.fullmatch(r"[0-9.]{1,64}", text_of(tags, name) or "") for name in names)
    return has_uids and uid.UID(text_of(tags, "SOPClassUID") or "") in PHOTOGRAPH_CLASSES


def _was_anothers(db: Session, patient: Patient, photograph_id: int) -> bool:
    owners = sa.select(Study.patient_id).join(Placement, Placement.study_id == Study.id)
    others = set(db.scalars(owners.where(Placement.photograph_id == photograph_id))) - {None, patient.id}
    return bool(others and others - {one.id for one in with_merged(db, patient)})
