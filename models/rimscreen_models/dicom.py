"""Who and which eye a DICOM file shows, read without decoding its pixels."""

import warnings
from datetime import date
from typing import BinaryIO, Literal

import pydicom
from pydicom import Dataset, uid

from rimscreen_models.limits import check_pixels
from rimscreen_models.results import Eye, Record, Refused

# Cameras break the standard's rules on values freely, and pydicom's warnings would quote them in logs.
warnings.filterwarnings("ignore", module=r"pydicom\.")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.logger.disabled = True

PHOTOGRAPH_CLASSES = {
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
}
OTHER_MODALITIES = {"OPT": "an OCT scan", "OPV": "a visual field", "DOC": "a document", "SR": "a report"}
DAMAGED = "The DICOM file is damaged or cut short. Export it from the camera again."


class NotAPhotograph(Refused):
    """A sound DICOM file of another kind, as exports hold beside their photographs."""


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
        tags = read_tags(file, with_pixels=False)
        return None if tags is None else _header(tags)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # pydicom parses each value on first use, and fails in many ways
        raise Refused(DAMAGED) from error
    finally:
        file.seek(start)


def read_tags(file: BinaryIO, with_pixels: bool) -> Dataset | None:
    """The tags of a single photograph; None if the file is not DICOM."""
    file.seek(0)
    opening = file.read(1024)
    file.seek(0)
    # With no preamble, a file opens with an element of group 2 or 8.
    marked = opening[128:132] == b"DICM"
    if not marked and not (opening[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008" in opening):
        return None
    if uid.DeflatedExplicitVRLittleEndian.encode() in opening:  # its unpacked size is unknown
        raise Refused("The DICOM file is deflated. Export it uncompressed, or with JPEG compression.")
    tags = pydicom.dcmread(file, force=True, stop_before_pixels=not with_pixels)
    kind = tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID")
    if kind and kind not in PHOTOGRAPH_CLASSES and kind.type == "SOP Class":
        raise NotAPhotograph(f"This DICOM file is not a photograph: it is of the class {kind.name}.")
    if other := OTHER_MODALITIES.get(_text(tags, "Modality") or ""):
        raise NotAPhotograph(f"This DICOM file is not a photograph: it is {other}.")
    if not tags.get("Rows") or not tags.get("Columns"):
        if kind and kind.is_private:
            raise NotAPhotograph("This DICOM file is not a photograph: it holds its maker's own data.")
        raise Refused(DAMAGED)
    if (frames := int(tags.get("NumberOfFrames") or 1)) > 1:
        raise Refused(f"The DICOM file holds {frames} frames. Export each photograph as a file of its own.")
    check_pixels(tags.Columns, tags.Rows)
    return tags


def _header(tags: Dataset) -> Header:
    sides = {side.upper() for name in ("ImageLaterality", "Laterality") if (side := _text(tags, name))}
    eyes = {{"OD": "R", "OS": "L", "OU": "B"}.get(side, side) for side in sides} & {"R", "L", "B"}
    conflict = None
    if "B" in eyes:
        conflict = "The DICOM tags say that the picture shows both eyes."
    elif len(eyes) > 1:
        conflict = "The DICOM tags disagree about which eye this is."
    taken = (
        _date(tags, name) for name in ("StudyDate", "AcquisitionDateTime", "AcquisitionDate", "ContentDate")
    )
    components = _text(tags, "PatientName") or ""
    name = " ".join(components.replace("^", " ").replace("=", " ").split())
    maker = filter(None, (_text(tags, "Manufacturer"), _text(tags, "ManufacturerModelName")))
    return Header(
        eye=eyes.pop() if eyes and not conflict else None,
        eye_conflict=conflict,
        patient_id=_text(tags, "PatientID"),
        issuer=_text(tags, "IssuerOfPatientID"),
        patient_name=name or None,
        birth_date=_date(tags, "PatientBirthDate"),
        visit_date=next(filter(None, taken), None),
        sop_instance_uid=_text(tags, "SOPInstanceUID"),
        camera=" ".join(maker) or None,
        study_instance_uid=_text(tags, "StudyInstanceUID"),
        series_instance_uid=_text(tags, "SeriesInstanceUID"),
        accession_number=_text(tags, "AccessionNumber"),
        sex=SEXES.get((_text(tags, "PatientSex") or "").upper()[:1]),
        name_components=components if name else None,
    )


def _text(tags: Dataset, name: str) -> str | None:
    value = tags.get(name) or ""
    parts = value if isinstance(value, pydicom.multival.MultiValue) else [value]
    return "\\".join(map(str, parts)).replace("\0", "").strip() or None


def _date(tags: Dataset, name: str) -> date | None:
    try:
        return date.fromisoformat((_text(tags, name) or "").replace(".", "").replace("-", "")[:8])
    except ValueError:
        return None
