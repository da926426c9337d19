"""Results in a real Orthanc."""

import io

import highdicom as hd
import numpy as np
import pydicom
import pypdfium2
import pytest
from PIL import Image

from rimscreen.audit.tables import Event
from rimscreen.records.tables.deliveries import Delivery, DeliveryJob
from rimscreen_models.results import Outlines
from rimscreen_models.tracing import mask_of
from tests.service.clinic import embedded
from tests.service.delivering import DAY, amend, cited, deliver, faults_in, read_all, undelivered
from tests.service.grading import circle, eyes, grade, post, take
from tests.service.orthanc import Orthanc
from tests.service.photographs import dicom, fundus
from tests.service.test_clinical import unphotographed

CAMERA = {"StudyInstanceUID": "1.2.3.4", "SeriesInstanceUID": "1.2.3.4.5", "AccessionNumber": "A17"}


@pytest.fixture
def archive(admin, tmp_path):
    with Orthanc(tmp_path / "orthanc") as archive:
        admin.post("destinations", name="Archive", url=archive.dicom_url)
        yield archive


def of(objects, modality):
    return [one for one in objects if one.Modality == modality]


def ours(archive):
    return [one for one in read_all(archive) if one.get("Manufacturer") == "Rimscreen"]


def text_of(report):
    return pypdfium2.PdfDocument(report.EncapsulatedDocument)[0].get_textpage().get_text_range()


def measured(report):
    """Each side's values, by their codes."""
    groups = hd.sr.ComprehensiveSR.from_dataset(report).content.get_image_measurement_groups()
    return {
        group.finding_sites[0].laterality.meaning[0]: {
            one.name.value: one.value for one in group.get_measurements()
        }
        | {one.name.value: one.value.value for one in group.get_qualitative_evaluations()}
        for group in groups
    }


def mask_in(outlines, image_uid):
    read = hd.seg.Segmentation.from_dataset(outlines).get_pixels_by_source_instance
    return read([image_uid], combine_segments=True, ignore_spatial_locations=True)[0]


def assert_valid(objects, folder):
    assert {one.SeriesDescription: found for one in objects if (found := faults_in(one, folder))} == {}


@embedded
def test_a_real_cameras_study_gains_the_report_the_measurements_and_the_outlines(
    clinic, admin, senior, archive, shared_data, tmp_path
):
    file = (shared_data / "dicom/visucam-fundus-right.dcm").read_bytes()
    camera = pydicom.dcmread(io.BytesIO(file))
    archive.add(file)
    admin.upload({"camera.dcm": file})
    clinic.analyse()
    deliver(clinic)
    assert ours(archive) == []

    grade(senior, "refer", None)
    deliver(clinic)
    report, outlines, figures = objects = ours(archive)
    assert [one.Modality for one in objects] == ["DOC", "SEG", "SR"]
    assert len(archive.call("GET", "studies")) == len(archive.call("GET", "patients")) == 1
    assert_valid(objects, tmp_path)
    assert "Glaucoma suspect: refer" in text_of(report)
    (shown,) = admin.get("studies/1")["eyes"]["R"]
    profile = shown["assessment"]["profile"]
    ratios = {"131257": profile["vcdr"], "131258": profile["hcdr"], "131256": profile["cdar"]}
    assert measured(figures)["R"] == {code: round(one, 3) for code, one in ratios.items()} | {
        "grade": "refer"
    }
    assert cited(figures.CurrentRequestedProcedureEvidenceSequence) == {camera.SOPInstanceUID}
    mask = mask_of(Outlines(**shown["outlines"]), camera.Columns, camera.Rows)
    assert (outlines.ImageLaterality, set(np.unique(mask))) == ("R", {0, 1, 2})
    assert np.array_equal(mask_in(outlines, camera.SOPInstanceUID), mask)
    assert undelivered(admin) == []


def test_a_jpeg_goes_too_and_an_amendment_a_move_and_its_undoing_each_correct_the_last(
    clinic, admin, senior, archive, tmp_path
):
    name = {"PatientID": "ab 7", "PatientName": "Иванова^Анна"}
    camera = pydicom.dcmread(io.BytesIO(dicom("R", **CAMERA, **name)))
    camera.set_pixel_data(np.rot90(camera.pixel_array).copy(), "RGB", 8)
    camera.PatientOrientation, file = ["F", "R"], io.BytesIO()  # it now lies on its side
    camera.save_as(file)
    archive.add(right := file.getvalue())
    admin.upload({"left_L.jpg": fundus("L")}, patient_id="AB7", visit_date=DAY)
    admin.upload({"right.dcm": right})
    clinic.analyse()
    review, drawn = take(senior), {"disc": circle(50), "cup": circle(20)}
    post(senior, review, "impression", eyes=eyes())
    assert post(senior, review, "corrections", photograph_id=1, outlines=drawn).status_code < 300
    post(senior, review, "grade", eyes=eyes())
    deliver(clinic)
    report, copy, left_outlines, right_outlines, figures = first = ours(archive)
    assert len(archive.call("GET", "studies")) == 1
    assert {(one.PatientID, str(one.PatientName), one.AccessionNumber) for one in first} == {
        (*name.values(), "A17")
    }
    assert np.array_equal(copy.pixel_array, Image.open(io.BytesIO(fundus("L"))))
    assert (copy.ImageLaterality, copy.file_meta.TransferSyntaxUID) == ("L", pydicom.uid.JPEGBaseline8Bit)
    mask = mask_of(Outlines(**drawn).scaled(1, 1), 700, 700)
    assert np.array_equal(mask_in(left_outlines, copy.SOPInstanceUID), mask)
    mask = mask_of(Outlines(**admin.get("studies/1")["eyes"]["R"][0]["outlines"]), 700, 700)
    assert np.array_equal(mask_in(right_outlines, camera.SOPInstanceUID), np.rot90(mask))
    assert measured(figures)["L"]["131257"] == pytest.approx(0.4, abs=0.01)

    # As after a restore, which knows nothing of what has been sent since its backup.
    clinic.set(Delivery, version=0, objects={})
    clinic.set(DeliveryJob, state="waiting")
    deliver(clinic)
    assert (ours(archive), len(clinic.rows(Event, kind="result_delivered"))) == (first, 2)

    amend(senior, 1, "no_refer", "refer")
    deliver(clinic)
    second = [one for one in ours(archive) if one not in first]
    assert [cited(one.PredecessorDocumentsSequence) for one in second] == [
        {report.SOPInstanceUID},
        {figures.SOPInstanceUID},
    ]
    assert measured(second[1])["L"]["grade"] == "refer"

    for step in ("sent", "closed"):
        admin.post("studies/1/referral", step=step, **{"reason": "declined"} if step == "closed" else {})
    deliver(clinic)
    sent = ours(archive)
    assert len(sent) == len(first + second)

    for number in (1, 2):
        change = admin.post(f"photographs/{number}/move", patient_id="B8", visit_date=DAY)
    deliver(clinic)
    notice, rejection = [one for one in ours(archive) if one not in sent]
    assert ("is withdrawn" in text_of(notice), "B8" in text_of(notice)) == (True, False)
    assert rejection.ConceptNameCodeSequence[0].CodeValue == "113037"
    assert {one.SOPInstanceUID for one in second} <= cited(
        rejection.CurrentRequestedProcedureEvidenceSequence
    )
    assert {notice.StudyInstanceUID, rejection.StudyInstanceUID} == {"1.2.3.4"}

    grade(senior, "no_refer", "refer")
    deliver(clinic)
    theirs = [one for one in ours(archive) if one.PatientID == "B8"]
    assert [one.Modality for one in theirs] == ["DOC", "OP", "OP", "SEG", "SEG", "SR"]
    assert "1.2.3.4" not in {one.StudyInstanceUID for one in theirs}
    assert {one.BurnedInAnnotation for one in of(theirs, "OP")} == {"NO"}
    assert_valid(ours(archive), tmp_path)

    admin.post(f"changes/{change['id']}/undo")
    deliver(clinic)
    (rejection,) = (one for one in of(ours(archive), "KO") if one.PatientID == "B8")
    assert cited(rejection.CurrentRequestedProcedureEvidenceSequence) == {
        one.SOPInstanceUID for one in theirs
    }
    assert undelivered(admin) == []


@embedded
def test_an_archive_that_is_down_or_takes_only_some_objects_loses_no_report(clinic, admin, senior, tmp_path):
    syntaxes = {"AcceptedTransferSyntaxes": [pydicom.uid.ImplicitVRLittleEndian]}
    with Orthanc(tmp_path / "orthanc", **syntaxes) as archive:
        wrong = admin.post("destinations", name="Archive", url=archive.dicom_url.replace("ARCHIVE", "OTHER"))
        assert "Check its AE title" in admin.post("destinations/1/test")["message"]
        admin.upload({"a_R.jpg": fundus("R")}, patient_id="7", visit_date=DAY)
        clinic.analyse()
        grade(senior, "refer", None)
        admin.api("PUT", f"destinations/{wrong['id']}", json={"name": "Archive", "url": archive.dicom_url})
        assert admin.post("destinations/1/test")["ok"]
        with archive.stopped():
            deliver(clinic)
            assert undelivered(senior) == [
                f"To Archive. No archive answers at 127.0.0.1:{archive.dicom_port}."
            ]
            amend(senior, 1, "no_refer", None)
        deliver(clinic)
        report, copy, *_ = objects = ours(archive)
        assert [one.Modality for one in objects] == ["DOC", "OP", "SEG", "SR"]  # the amended result alone
        assert "Glaucoma suspect" not in text_of(report)
        assert np.array_equal(copy.pixel_array, Image.open(io.BytesIO(fundus("R"))))
        assert (undelivered(senior), admin.get("destinations")["destinations"][0]["fault"]) == ([], None)

        unphotographed(admin, "raised", right_pressure=30)
        deliver(clinic)
        (report,) = (one for one in ours(archive) if one.PatientID == "raised")
        assert "Raised pressure: refer" in text_of(report)


@embedded
def test_two_registers_patients_with_one_id_are_not_filed_as_one(clinic, admin, senior, archive):
    clinic.user("manager", "north")
    both = {"name": "Archive", "url": archive.dicom_url, "sites": ["main", "north"]}
    admin.api("PUT", "destinations/1", json=both)
    for site in ("main", "north"):
        unphotographed(clinic.user("uploader", site), "7", right_pressure=30)
        deliver(clinic)
    assert (len(ours(archive)), "could reach the wrong one" in undelivered(admin)[0]) == (1, True)

    admin.post("patients/1", name="Ann Ng")  # a correction is not held up
    deliver(clinic)
    assert (len(ours(archive)), len(undelivered(admin))) == (2, 1)
    admin.post("patients/2", identifier="N7")
    deliver(clinic)
    assert (sorted(one.PatientID for one in ours(archive)), undelivered(admin)) == (["7", "7", "N7"], [])
