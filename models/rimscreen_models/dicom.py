"""Who and which eye a DICOM file shows, read without decoding its pixels."""

from datetime import date
from typing import BinaryIO, Literal

from pydicom import Dataset

from rimscreen_models.dicom_tags import DAMAGED, NotAPhotograph, is_dicom, tags_and_pixels, text_of
from rimscreen_models.results import Eye, Record, Refused

__all__ = ["Header", "NotAPhotograph", "Sex", "read_header"]

Sex = Literal["F", "M", "O"]
SEXES: dict[str | None, Sex] = {"F": "F", "M": "M", "O": "O"}


class Header(Record):
    eye: Eye | None
    eye_conflict: str | None
    patient_id: str | None
    issuer: str | None
    patient_name: str | None
    birth_date: date | None
    visit_date: date | None
    sop_instance_uid: str | None
    camera: str | None
    study_instance_uid: str | None = None
    series_instance_uid: str | None = None
    accession_number: str | None = None
    sex: Sex | None = None
    name_components: str | None = None  # as DICOM writes it, with every `^` component and `=` group


def read_header(file: BinaryIO) -> Header | None:
    """None if the file is not DICOM. Leaves the file where it found it."""
    start = file.tell()
    try:
        if not is_dicom(file):
            return None
        with tags_and_pixels(file) as (tags, _):
            return _header(tags)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # pydicom parses each value on first use, and fails in many ways
        raise Refused(DAMAGED, "damaged") from error
    finally:
        file.seek(start)


def _header(tags: Dataset) -> Header:
    sides = {side.upper() for name in ("ImageLaterality", "Laterality") if (side := text_of(tags, name))}
    eyes = {{"OD": "R", "OS": "L", "OU": "B"}.get(side, side) for side in sides} & {"R", "L", "B"}
    conflict = None
    if "B" in eyes:
        conflict = "The DICOM tags say that the picture shows both eyes."
    elif len(eyes) > 1:
        conflict = "The DICOM tags disagree about which eye this is."
    taken = (
        _date(tags, name) for name in ("StudyDate", "AcquisitionDateTime", "AcquisitionDate", "ContentDate")
    )
    components = text_of(tags, "PatientName") or ""
    name = " ".join(components.replace("^", " ").replace("=", " ").split())
    maker = filter(None, (text_of(tags, "Manufacturer"), text_of(tags, "ManufacturerModelName")))
    return Header(
        eye=eyes.pop() if eyes and not conflict else None,
        eye_conflict=conflict,
        patient_id=text_of(tags, "PatientID"),
        issuer=text_of(tags, "IssuerOfPatientID"),
        patient_name=name or None,
        birth_date=_date(tags, "PatientBirthDate"),
        visit_date=next(filter(None, taken), None),
        sop_instance_uid=text_of(tags, "SOPInstanceUID"),
        camera=" ".join(maker) or None,
        study_instance_uid=text_of(tags, "StudyInstanceUID"),
        series_instance_uid=text_of(tags, "SeriesInstanceUID"),
        accession_number=text_of(tags, "AccessionNumber"),
        sex=SEXES.get((text_of(tags, "PatientSex") or "").upper()[:1]),
        name_components=components if name else None,
    )


def _date(tags: Dataset, name: str) -> date | None:
    try:
        return date.fromisoformat((text_of(tags, name) or "").replace(".", "").replace("-", "")[:8])
    except ValueError:
        return None
