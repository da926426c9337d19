import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import uid

from rimscreen.core.database import now
from rimscreen.core.keys import original_key
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Round, Study
from rimscreen.serving.parts import sweep
from rimscreen_models.limits import MAX_BYTES
from tests.service.grading import grade, set_rules
from tests.service.photographs import blank, dicom, fundus

STATUSES = ("accepted", "duplicate", "refused", "held", "skipped")
VISIT = {"patient_id": "007", "visit_date": "2024-03-01"}


def counts(person):
    report = person.get("reports/programme")
    return {key: report[key] for key in ("photographs", "analyses", "studies", "outcomes")}


def test_every_file_gets_its_line_and_the_others_go_on(clinic, admin):
    batch_id = admin.upload(
        {
            "notes.jpg": b"not a picture",
            "eye.jpg": fundus(),
            "copy.jpg": fundus(),
            "empty.jpg": b"",
            "cut.jpg": fundus()[:5000],
            "dark.jpg": blank(),
            ".DS_Store": b"x",
            "scan.dcm": dicom(SOPClassUID=uid.OphthalmicTomographyImageStorage),
            "both.dcm": dicom(ImageLaterality="B"),
        }
    )
    clinic.analyse()

    lines = admin.receipt(batch_id)
    assert {name: line["status"] for name, line in lines.items()} == {
        "notes.jpg": "refused",
        "eye.jpg": "accepted",
        "copy.jpg": "duplicate",
        "empty.jpg": "refused",
        "cut.jpg": "refused",
        "dark.jpg": "accepted",
        ".DS_Store": "skipped",
        "scan.dcm": "skipped",
        "both.dcm": "held",
    }
    assert all(line["reason"] for line in lines.values() if line["status"] not in ("accepted", "duplicate"))
    assert lines["eye.jpg"]["photograph"]["status"] == "scored"
    assert lines["copy.jpg"]["photograph"] == lines["eye.jpg"]["photograph"]
    dark = lines["dark.jpg"]["photograph"]
    assert (dark["status"], dark["assessment"], bool(dark["reason"])) == ("ungradable", None, True)
    batch = admin.get(f"batches/{batch_id}")
    assert (batch["received"], batch["pending"]) == (9, 0)
    assert [batch[status] for status in STATUSES] == [2, 1, 3, 1, 2]
    assert counts(admin) == {
        "photographs": 2,
        "analyses": 2,
        "studies": 2,
        "outcomes": {"refer": 0, "no_refer": 0, "ungradable": 0},
    }


def test_sending_a_batch_again_adds_nothing(clinic, admin):
    files = {"a.jpg": fundus("R"), "b.dcm": dicom(), "notes.txt": b"words"}
    admin.upload(files)
    clinic.analyse()
    before = counts(admin), len(clinic.rows(Round)), len(clinic.rows(AnalysisJob))

    again = admin.receipt(admin.upload(files))

    assert {line["status"] for line in again.values()} == {"duplicate"}
    assert [line["photograph"]["status"] for line in again.values()] == ["scored", "scored", "refused"]
    assert (counts(admin), len(clinic.rows(Round)), len(clinic.rows(AnalysisJob))) == before


def test_the_eye_comes_from_the_tag_then_the_name_then_the_picture(clinic, admin):
    batch_id = admin.upload({"x_OD.dcm": dicom("L"), "x_OD.jpg": fundus("L"), "x.jpg": fundus("R")})
    clinic.analyse()

    tagged, named, seen = (line["photograph"] for line in admin.receipt(batch_id).values())
    assert [(one["eye"], one["eye_source"]) for one in (tagged, named, seen)] == [
        ("L", "dicom"),
        ("R", "name"),
        ("R", "image"),
    ]
    assert "eye_disagrees" in named["assessment"]["flags"]
    assert "looks like the other eye" in admin.page(f"/studies/{named['study_id']}")


def test_one_visit_is_one_study_and_ids_are_text(clinic, admin):
    admin.upload({"r.jpg": fundus("R"), "l.dcm": dicom("L", PatientName="Иванова^Анна")}, **VISIT)
    admin.upload({"7.dcm": dicom(PatientID="7"), "later.dcm": dicom(StudyDate="20250301")})
    clinic.analyse()

    assert [patient.identifier for patient in clinic.rows(Patient)] == ["007", "7"]
    assert len(clinic.rows(Study)) == 3
    study = admin.get("studies/1")
    assert (study["patient"]["name"], study["visit_date"]) == ("Иванова Анна", "2024-03-01")
    assert [len(study["eyes"][eye]) for eye in "RL"] == [1, 1]


def test_a_file_whose_identity_is_in_doubt_is_stored_and_held(clinic, admin):
    known = {"PatientBirthDate": "19500101", "PatientName": "Lee^Ann", "SOPInstanceUID": "1.2.3"}
    admin.upload({"first.dcm": dicom(**known), "x_OS.jpg": fundus()})
    doubtful = [
        ("another birth date", "a.dcm", dicom(PatientBirthDate="19600101"), {}),
        ("another name", "b.dcm", dicom(PatientName="Kim^Bo"), {}),
        ("placeholder", "c.dcm", dicom(PatientID="ANONYMOUS"), {}),
        ("no visit date", "d.dcm", dicom(StudyDate=""), {}),
        ("SOPInstanceUID", "e.dcm", dicom("R", **known), {}),
        ("disagree", "f.dcm", dicom(Laterality="R"), {}),
        ("another patient", "g.dcm", dicom(PatientID="8"), VISIT),
        ("the other eye", "x_OD.jpg", fundus(), {}),
        ("without a patient", "x_OS.jpg", fundus(), VISIT),
    ]
    for cause, name, data, fields in doubtful:
        line = admin.receipt(admin.upload({name: data}, **fields))[name]
        assert (line["status"], cause in line["reason"]) == ("held", True), line
        assert clinic.programme.objects.get(original_key(clinic.rows(Line)[-1].held["sha256"])) == data
    assert len(clinic.rows(Photograph)) == 2


def test_a_duplicate_reveals_nothing_of_another_site(clinic, admin):
    admin.upload({"a.jpg": fundus()}, **VISIT)
    clinic.analyse()
    north = clinic.user("uploader", "north")

    line = north.receipt(north.upload({"a.jpg": fundus()}))["a.jpg"]

    assert (line["status"], line["photograph"]["status"]) == ("accepted", "pending")


def test_uploads_at_the_same_moment_make_one_photograph_and_one_study(clinic, admin):
    def send(number):
        return admin.upload({"a.jpg": fundus(number=number % 2)}, **VISIT)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send, range(6)))

    assert sorted(line.status for line in clinic.rows(Line)) == ["accepted"] * 2 + ["duplicate"] * 4
    assert [len(clinic.rows(table)) for table in (Photograph, Study, Patient)] == [2, 1, 1]


def test_a_study_is_ready_once_its_batch_has_closed_and_its_analyses_are_in(clinic, admin):
    batch_id = admin.open_batch(**VISIT)
    admin.send(batch_id, "r.jpg", fundus("R"))
    clinic.analyse()
    assert admin.get("studies/1")["state"] == "analysing"

    admin.send(batch_id, "l.jpg", fundus("L"))
    admin.api("POST", f"batches/{batch_id}/close")
    assert admin.get("studies/1")["state"] == "analysing"

    clinic.analyse()
    assert admin.get("studies/1")["state"] == "ready"
    assert [len(one.placement_ids) for one in clinic.rows(Round)] == [2]
    assert admin.send(batch_id, "late.jpg", fundus(number=1)).status_code == 409


@pytest.mark.parametrize("outcome", ["refer", "ungradable"])
def test_a_late_photograph_starts_a_round_and_the_result_stands(clinic, admin, outcome):
    set_rules(clinic, name="single")
    admin.upload({"r.jpg": fundus("R")}, **VISIT)
    clinic.analyse()
    grade(clinic.user("grader"), outcome, None)

    admin.upload({"notes.jpg": b"words"}, **VISIT)
    clinic.analyse()
    assert [(one.state, one.round_number, one.outcome) for one in clinic.rows(Study)] == [
        ("ready", 1, outcome)
    ]

    admin.upload({"l.jpg": fundus("L")}, **VISIT)
    clinic.analyse()
    assert [(one.round_number, one.outcome) for one in clinic.rows(Study)] == [(2, outcome)]


def test_an_abandoned_batch_strands_nobody(clinic, admin):
    admin.send(admin.open_batch(), "a.jpg", fundus())
    clinic.analyse()
    sweep(clinic.programme)
    assert admin.get("studies/1")["state"] == "analysing"

    clinic.set(Batch, active_at=now() - timedelta(minutes=31))
    sweep(clinic.programme)
    assert admin.get("studies/1")["state"] == "ready"


def test_a_file_past_the_limit_is_refused_unread(admin):
    batch_id = admin.open_batch()
    body = io.BytesIO(b"x" * 100)
    sent = admin.api(
        "POST",
        f"batches/{batch_id}/files",
        headers={"File-Name": "huge.tif"},
        environ_overrides={"CONTENT_LENGTH": str(MAX_BYTES + 1), "wsgi.input": body},
    )
    unsent = admin.api("POST", f"batches/{batch_id}/unsent", json={"file": "b.tif", "size": MAX_BYTES + 1})

    assert body.tell() == 0
    assert all("larger than the limit" in answer.json["reason"] for answer in (sent, unsent))
    assert admin.get(f"batches/{batch_id}")["refused"] == 2


def test_half_a_file_is_not_acknowledged(clinic, admin):
    cut = {"CONTENT_LENGTH": "9000", "wsgi.input": io.BytesIO(fundus()[:100]), "wsgi.input_terminated": True}
    answer = admin.api(
        "POST", f"batches/{admin.open_batch()}/files", {"File-Name": "a"}, environ_overrides=cut
    )
    assert answer.status_code == 400
    assert not clinic.rows(Line)


def test_a_batch_with_unusable_details_is_not_opened(clinic, admin):
    for fields, status in [
        ({"patient_id": "007"}, 400),
        ({"patient_id": "0", "visit_date": "2024-03-01"}, 400),
        ({"visit_date": "2999-01-01"}, 400),
        ({"visit_date": "03/01/2024"}, 422),
        ({"patient": "007"}, 422),
        ({"site": "nowhere"}, 404),
    ]:
        answer = admin.api("POST", "batches", json=fields)
        assert (answer.status_code, bool(answer.json["message"])) == (status, True), fields
    assert not clinic.rows(Batch)


def test_a_long_receipt_comes_in_pages(admin):
    batch_id = admin.upload({f"{number}/Thumbs.db": b"x" for number in range(5)})
    first = admin.get(f"batches/{batch_id}/receipt?limit=3")
    second = admin.get(f"batches/{batch_id}/receipt?limit=3&after={first['next']}")
    assert [line["file"][0] for line in first["lines"] + second["lines"]] == list("01234")
    assert second["next"] is None


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(
            st.text(st.characters(codec="utf-8"), min_size=1) | st.sampled_from(["a\0b", "%41", "s\\a.jpg"]),
            st.binary(max_size=40).flatmap(
                lambda tail: st.sampled_from([tail, b"\0" * 128 + b"DICM" + tail])
            ),
        ),
        max_size=4,
    )
)
def test_any_names_and_bytes_make_a_receipt_that_adds_up(clinic, admin, files):
    batch_id = admin.open_batch()
    for name, data in files:
        assert admin.send(batch_id, name, data).status_code == 201
    clinic.analyse()

    batch = admin.get(f"batches/{batch_id}")
    assert batch["received"] == sum(batch[status] for status in STATUSES) == len(files)
    lines = admin.get(f"batches/{batch_id}/receipt")["lines"]
    assert [line["file"] for line in lines] == [name.replace("\0", "\ufffd") for name, _ in files]
    assert batch["accepted"] == batch["pending"] == len(clinic.rows(Analysis)) == 0
