"""Making the DICOM objects. Each is built under blank details, and then filed under the patient's."""

import io
from collections.abc import Sequence
from copy import deepcopy
from datetime import datetime
from importlib.metadata import version
from uuid import NAMESPACE_OID, uuid5

import highdicom as hd
import numpy as np
from highdicom import sr
from PIL import Image
from pydantic import BaseModel
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from rimscreen.core import zone
from rimscreen.deliveries import words
from rimscreen.deliveries.dicom_sources import Filing, Shot, plain
from rimscreen.deliveries.words import OWN, Term
from rimscreen.pathway.pictures import is_plain_jpeg, without_metadata
from rimscreen.records.published import Published
from rimscreen.records.tables.studies import EYES
from rimscreen.views.grading_words import VERDICTS
from rimscreen_models.dicom_pixels import orientation_of
from rimscreen_models.pictures import TURNS, decode
from rimscreen_models.results import Eye, Reading
from rimscreen_models.retinas import only_retina
from rimscreen_models.tracing import mask_of

MAKER, VERSION = "Rimscreen", version("rimscreen")
DEVICE_UID = "2.25.147607339245618733165027431094551326801"
BLANK = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
SEGMENTS = Term("rim", OWN, "Neuroretinal rim"), Term("cup", OWN, "Optic cup")  # as in a mask: 1 and 2
IMAGES = uid.OphthalmicPhotography8BitImageStorage, uid.SegmentationStorage
RATIO = Term("{ratio}", "UCUM", "ratio")


class Instance(BaseModel):
    """What is remembered of an object, to cite it, replace it or reject it."""

    key: str  # what it holds, so that the same is never made twice
    sop_class: str
    uid: str
    series_uid: str
    filing: Filing
    photograph_ids: list[int] = []  # those that it shows or rests on
    size: tuple[int, int] | None = None  # of a photograph, across and down
    stored: bool = False  # until the archive has said so, it may or may not hold it
    rejected_by: str | None = None  # the key of a rejection note


def report(instance: Instance, at: datetime, pdf: bytes, title: str, replaces: list[Instance]) -> Dataset:
    made = _begin(instance, "DOC")
    made.ConversionType, made.BurnedInAnnotation, made.AcquisitionDateTime = "WSD", "YES", ""
    made.DocumentTitle, made.ConceptNameCodeSequence = title, [_code(words.REPORT)]
    made.MIMETypeOfEncapsulatedDocument, made.EncapsulatedDocumentLength = "application/pdf", len(pdf)
    made.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    if replaces:
        made.PredecessorDocumentsSequence = _references(replaces)
    return _finish(made, instance, at, 901, title, len(replaces) + 1)


def measurements(
    instance: Instance,
    at: datetime,
    content: Published,
    images: dict[Eye, tuple[Shot, Dataset]],
    replaces: list[Instance],
) -> Dataset:
    assert content.report
    device = sr.DeviceObserverIdentifyingAttributes(uid=DEVICE_UID, name=MAKER)
    observer = sr.ObserverContext(_code(Term("121007", "DCM", "Device")), device)
    tree = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        _code(Term("OP", "DCM", "Ophthalmic Photography")),
        [_group(instance, content, eye, images.get(eye)) for eye in EYES],
    )
    outcome = Term(content.report.outcome, OWN, words.OUTCOMES[content.report.outcome])
    overall = sr.ContainerContentItem(
        _code(Term("C0034375", "UMLS", "Qualitative Evaluations")), relationship_type="CONTAINS"
    )
    overall.ContentSequence = sr.ContentSequence(
        [
            sr.CodeContentItem(_code(Term("outcome", OWN, "Screening outcome")), _code(outcome), "CONTAINS"),
            sr.TextContentItem(
                _code(Term("121077", "DCM", "Conclusion")), words.conclusion(content.report), "CONTAINS"
            ),
        ]
    )
    tree[0].ContentSequence.append(overall)
    # The library takes the report's study from its first evidence, and needs some.
    evidence = [_begin(instance, "SR"), *(image for _, image in images.values())]
    made = sr.ComprehensiveSR(
        evidence, tree[0], instance.series_uid, 1, instance.uid, 1, MAKER, is_complete=True, is_final=True
    )
    for name in ("CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence"):
        made.pop(name, None)
    if images:
        made.CurrentRequestedProcedureEvidenceSequence = _references([_cited(one) for one in evidence[1:]])
    if replaces:
        made.PredecessorDocumentsSequence = _references(replaces)
    return _finish(made, instance, at, 902, "Optic disc measurements", len(replaces) + 1)


def _group(
    instance: Instance, content: Published, eye: Eye, image: tuple[Shot, Dataset] | None
) -> sr.MeasurementsAndQualitativeEvaluations:
    figures = {one.measure: one.value for one in content.figures if one.eye == eye}
    grades = [Term(code, OWN, word) for code, word in VERDICTS.items() if code == figures.get("grade")]
    ratios = [
        sr.Measurement(_code(term), value, _code(RATIO))
        for measure, term in words.MEASURES.items()
        if isinstance(value := figures.get(measure), float)
    ]
    analysis = image[0].measured.analysis if image else None
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(
            f"2.25.{uuid5(NAMESPACE_OID, instance.uid + eye).int}", f"{EYES[eye].capitalize()} eye"
        ),
        algorithm_id=sr.AlgorithmIdentification(MAKER, analysis.model) if analysis else None,
        finding_sites=[sr.FindingSite(_code(words.NERVE_HEAD), _code(words.SIDES[eye]))],
        measurements=ratios,
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_code(words.MEASURES["grade"]), _code(one)) for one in grades
        ],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(image[1])] if image else None,
    )


def outlines(instance: Instance, at: datetime, shot: Shot, image: Dataset) -> Dataset:
    measured = shot.measured
    assert measured.analysis and measured.eye
    reading = Reading.model_validate(measured.analysis.reading)
    assert reading.disc
    drawn = measured.outlines or reading.disc.outlines
    # Outlines are of the upright picture, and the camera's instance may lie another way.
    turn = orientation_of(shot.tags) if shot.tags else 1
    width, height = (image.Rows, image.Columns) if turn > 4 else (image.Columns, image.Rows)
    mask = mask_of(drawn.scaled(width / reading.width, height / reading.height), width, height)
    if turn in TURNS:
        mask = np.asarray(Image.fromarray(mask).transpose(TURNS[{6: 8, 8: 6}.get(turn, turn)]))
    family = _code(Term("123110", "DCM", "Artificial Intelligence"))
    descriptions = [
        hd.seg.SegmentDescription(
            number,
            f"{term.meaning}, {EYES[measured.eye]} eye",
            _code(Term("91723000", "SCT", "Anatomical Structure")),
            _code(term),
            "SEMIAUTOMATIC" if measured.outlines else "AUTOMATIC",
            hd.AlgorithmIdentificationSequence(MAKER, family, plain(reading.model)),
        )
        for number, term in enumerate(SEGMENTS, 1)
    ]
    for description in descriptions:
        description.AnatomicRegionSequence = [_sided(words.NERVE_HEAD, measured.eye)]
    # highdicom expects functional groups of any class that may have frames, and these have none.
    plain_image = deepcopy(image)
    plain_image.SOPClassUID = uid.VLPhotographicImageStorage
    del plain_image.NumberOfFrames
    made = hd.seg.Segmentation(
        [plain_image],
        mask[None],
        "BINARY",
        descriptions,
        *(instance.series_uid, 1, instance.uid, 1, MAKER, MAKER, VERSION, "1"),
        content_label="OPTIC_DISC",
        omit_empty_frames=False,
    )
    for element in made.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = image.SOPClassUID
    made.ImageLaterality, made.PatientOrientation = measured.eye, None
    return _finish(made, instance, at, 903, f"Optic disc outlines, {EYES[measured.eye]} eye")


def photograph(instance: Instance, at: datetime, shot: Shot, *, as_jpeg: bool) -> Dataset:
    """Upright, and with none of its file's metadata."""
    made, eye, taken = _begin(instance, "OP"), shot.measured.eye, shot.measured.photograph
    assert eye
    if as_jpeg and not shot.mislabelled and (size := _baseline_size(shot.data)):
        made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        made.PixelData, made.PhotometricInterpretation = (
            encapsulate([without_metadata(shot.data)]),
            "YBR_FULL_422",
        )
        made["PixelData"].VR, made["PixelData"].is_undefined_length = "OB", True
    else:
        pixels = decode(shot.data, None).pixels
        packed = np.ascontiguousarray(only_retina(pixels) if shot.mislabelled else pixels).tobytes()
        made.add_new("PixelData", "OB", packed + b"\0" * (len(packed) % 2))
        made.PhotometricInterpretation, size = "RGB", (pixels.shape[1], pixels.shape[0])
    made.Columns, made.Rows = size
    _describe_pixels(made)
    ratio = 3 * size[0] * size[1] / len(shot.data)
    # A file that holds a JPEG stream has its first marker. No other lossy kind is likely from a camera.
    made.LossyImageCompression = "01" if ratio > 2 and b"\xff\xd8\xff" in shot.data else "00"
    if made.LossyImageCompression == "01":
        made.LossyImageCompressionRatio, made.LossyImageCompressionMethod = f"{ratio:.1f}", "ISO_10918_1"
    made.ImageType, made.ImageLaterality = ["ORIGINAL", "PRIMARY"], eye
    made.AcquisitionDateTime = f"{taken.taken_on or zone.day_of(taken.created_at):%Y%m%d}"
    made.BurnedInAnnotation = "NO" if shot.mislabelled else "YES"  # nobody has looked
    made.AnatomicRegionSequence = [_sided(words.EYE, eye)]
    upside_down = shot.measured.correction and shot.measured.correction.turned
    made.PatientOrientation = ["R", "H"] if upside_down else ["L", "F"]
    made.AcquisitionDeviceTypeCodeSequence = [_code(Term("409898007", "SCT", "Fundus Camera"))]
    made.SynchronizationFrameOfReferenceUID = "1.2.840.10008.15.1.1"  # UTC
    made.SynchronizationTrigger, made.AcquisitionTimeSynchronized = "NO TRIGGER", "N"
    made.FrameIncrementPointer, made.FrameTimeVector = 0x00181065, [0]
    for unknown in (
        *("PatientEyeMovementCommanded", "HorizontalFieldOfView", "RefractiveStateSequence", "PupilDilated"),
        *("EmmetropicMagnification", "IntraOcularPressure", "IlluminationTypeCodeSequence", "DetectorType"),
        *("LightPathFilterTypeStackCodeSequence", "ImagePathFilterTypeStackCodeSequence"),
        *("LensesCodeSequence", "AcquisitionContextSequence"),
    ):
        setattr(made, unknown, None)
    return _finish(made, instance, at, 900, f"Fundus photograph, {EYES[eye]} eye")


def _baseline_size(data: bytes) -> tuple[int, int] | None:
    """If DICOM can hold the file's own stream, and viewers will show it in its true colours."""
    if not is_plain_jpeg(data):
        return None
    with Image.open(io.BytesIO(data)) as image:
        odd = {"progressive", "icc_profile"} & set(image.info) or image.info.get("adobe_transform") == 0
        return None if odd else image.size


def source(shot: Shot, copy: Instance | None) -> Dataset:
    """What an object that is made from a photograph must know of it: the camera's instance, or our copy."""
    if copy:
        assert copy.size
        image = _begin(copy, "OP")
        image.Columns, image.Rows = copy.size
    else:
        assert shot.tags
        image = _begin(_cited(shot.tags), "OP")
        image.Columns, image.Rows = shot.tags.Columns, shot.tags.Rows
    _describe_pixels(image)
    image.PhotometricInterpretation = "RGB"
    return image


def rejection(instance: Instance, at: datetime, rejected: list[Instance]) -> Dataset:
    """As IHE's Imaging Object Change Management has it. An archive that follows that hides them."""
    made = _begin(instance, "KO")
    made.ValueType, made.ContinuityOfContent = "CONTAINER", "SEPARATE"
    made.ConceptNameCodeSequence = [_code(Term("113037", "DCM", "Rejected for Patient Safety Reasons"))]
    made.ContentTemplateSequence = [_item(MappingResource="DCMR", TemplateIdentifier="2010")]
    made.ReferencedPerformedProcedureStepSequence = []
    made.CurrentRequestedProcedureEvidenceSequence = _references(rejected)
    made.ContentSequence = [
        _item(
            RelationshipType="CONTAINS",
            ValueType="IMAGE" if one.sop_class in IMAGES else "COMPOSITE",
            ReferencedSOPSequence=[_reference(one)],
        )
        for one in rejected
    ]
    return _finish(made, instance, at, 904, "Rejection note")


def _begin(instance: Instance, modality: str) -> Dataset:
    made = _item(**dict.fromkeys(BLANK), StudyInstanceUID=instance.filing["StudyInstanceUID"])
    made.SOPClassUID, made.SOPInstanceUID = instance.sop_class, instance.uid
    made.SeriesInstanceUID, made.Modality = instance.series_uid, modality
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return made


def _finish(
    made: Dataset, instance: Instance, at: datetime, series: int, description: str, number: int = 1
) -> Dataset:
    """Nothing in it tells when it was made, so a repeat is the same object."""
    for name in ("ContributingEquipmentSequence", "InstanceCreationDate", "InstanceCreationTime"):
        made.pop(name, None)
    made.update(_item(**instance.filing))
    if not all(value.isascii() for value in instance.filing.values()):
        made.SpecificCharacterSet = "ISO_IR 192"
    made.Manufacturer, made.ManufacturerModelName, made.SoftwareVersions = MAKER, MAKER, VERSION
    made.SeriesNumber, made.SeriesDescription, made.InstanceNumber = series, description, number
    made.ContentDate = made.SeriesDate = f"{zone.local(at):%Y%m%d}"
    made.ContentTime = made.SeriesTime = f"{zone.local(at):%H%M%S}"
    return made


def _describe_pixels(image: Dataset) -> None:
    image.SamplesPerPixel, image.PlanarConfiguration, image.NumberOfFrames = 3, 0, 1
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 8, 8, 7, 0


def _cited(image: Dataset) -> Instance:
    return Instance(
        key="",
        sop_class=image.SOPClassUID,
        uid=image.SOPInstanceUID,
        series_uid=image.SeriesInstanceUID,
        filing={"StudyInstanceUID": image.StudyInstanceUID},
    )


def _references(instances: Sequence[Instance]) -> list[Dataset]:
    studies: dict[str, dict[str, list[Dataset]]] = {}
    for one in instances:
        series = studies.setdefault(one.filing["StudyInstanceUID"], {})
        series.setdefault(one.series_uid, []).append(_reference(one))
    return [
        _item(
            StudyInstanceUID=study,
            ReferencedSeriesSequence=[
                _item(SeriesInstanceUID=one, ReferencedSOPSequence=items) for one, items in series.items()
            ],
        )
        for study, series in studies.items()
    ]


def _reference(instance: Instance) -> Dataset:
    return _item(ReferencedSOPClassUID=instance.sop_class, ReferencedSOPInstanceUID=instance.uid)


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _code(term: Term) -> sr.CodedConcept:
    return sr.CodedConcept(*term)


def _sided(region: Term, eye: Eye) -> sr.CodedConcept:
    item = _code(region)
    item.AnatomicRegionModifierSequence = [_code(words.SIDES[eye])]
    return item
