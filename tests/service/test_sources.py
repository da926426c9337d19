"""Managing sources, the quiet ones, and what they send over HTTP."""

import io
from datetime import timedelta
from xml.etree import ElementTree

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimscreen.core.database import now
from rimscreen.intake import callers, stow
from rimscreen.intake.reception import Reception
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.sources import Source, Stranger
from rimscreen.records.tables.studies import Photograph
from tests.service.clinic import embedded
from tests.service.photographs import fundus, zipped
from tests.service.sending import edited, instance, let_settle, multipart

STORED, FAILED, INSTANCE, REASON = "00081199", "00081198", "00081155", "00081197"


def post(clinic, person, options, path="studies", **headers):
    headers = options["headers"] | {"Authorization": f"Bearer {person.token}"} | headers
    return clinic.app.test_client().post(f"/dicomweb/{path}", data=options["data"], headers=headers)


def from_folder(person, name, data, **query):
    query = {"name": "Room 2"} | query
    return person.api("POST", "folders/files", query_string=query, data=data, headers={"File-Name": name})


def test_stow_answers_for_each_instance(clinic, admin):
    archive = clinic.user("uploader", "north")
    right, left = (instance(eye, SOPInstanceUID=f"1.{ord(eye)}", StudyInstanceUID="1.9") for eye in "RL")
    answer = post(clinic, archive, multipart(right, left), "studies/1.9")
    assert (answer.status_code, answer.mimetype) == (200, "application/dicom+json")
    stored = pydicom.Dataset.from_json(answer.text).ReferencedSOPSequence
    assert [one.ReferencedSOPInstanceUID for one in stored] == ["1.82", "1.76"]

    answer = post(clinic, archive, multipart(right, fundus(), b"", instance()), "studies/1.9")
    assert (answer.status_code, len(answer.json[STORED]["Value"])) == (202, 1)
    assert [one[REASON]["Value"] for one in answer.json[FAILED]["Value"]] == [[0xC000]] * 3
    answer = post(clinic, archive, multipart(right[:300]), Accept="application/dicom+xml")
    assert answer.status_code == 409
    assert ElementTree.fromstring(answer.data).find(f".//*[@tag='{REASON}']/*").text == str(0xC000)
    lines = clinic.rows(Line)
    assert [line.status for line in lines[:4]] == ["accepted", "accepted", "duplicate", "refused"]
    assert {line.site_id for line in lines} == {2}

    our_own = instance(SOPInstanceUID="2.25.1", Manufacturer="Rimscreen")
    assert post(clinic, archive, multipart(our_own)).status_code == 200
    assert (lines := clinic.rows(Line))[-1].status == "skipped"

    whole = multipart(instance(), instance())
    for status, person, options, path in [
        (400, archive, whole | {"data": whole["data"][:-20]}, "studies"),
        (400, archive, multipart(), "studies"),
        (415, archive, whole | {"headers": {"Content-Type": "application/dicom"}}, "studies"),
        (404, archive, whole, "studies?site=main"),
        (403, clinic.user("grader"), whole, "studies"),
        (401, clinic.visitor(), whole, "studies"),
    ]:
        assert post(clinic, person, options, path).status_code == status
    (source,) = admin.get("sources")["sources"]
    assert (source["kind"], source["name"], source["site"]) == ("dicomweb", "uploader-north", "north")
    assert admin.post("sources/1/test")["ok"]
    admin.post("sources/1", enabled=False)
    assert post(clinic, archive, whole).json["code"] == "switched_off"
    assert len(clinic.rows(Line)) == len(lines)


@given(
    st.lists(st.lists(st.sampled_from([b"\r\n", b"--", b"a=", b"\0"])).map(b"".join), min_size=1), st.data()
)
def test_parts_are_found_wherever_the_chunks_end(files, data):
    body = data.draw(st.sampled_from([b"", b"\r\n", b"A preamble.\r\n"])) + multipart(*files)["data"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stow, "CHUNK", data.draw(st.integers(1, 64)))
        assert [body[at : at + size] for at, size in stow._parts(io.BytesIO(body), b"a=b")] == files


@embedded
def test_the_same_instance_in_other_bytes_is_a_duplicate_only_if_it_says_the_same(clinic, admin):
    first = instance(SOPInstanceUID="1.2")
    copies = [edited(first, InstitutionName="An archive"), edited(first, PatientID="008")]
    copies += [edited(first, PatientOrientation=["R", "H"]), edited(first, PixelData=bytes(700 * 700 * 3))]
    for file in (first, *copies):
        admin.upload({"a.dcm": file})
    assert [line.status for line in clinic.rows(Line)] == ["accepted", "duplicate", "held", "held", "held"]
    assert len(clinic.rows(Photograph)) == 1


def test_a_folders_files_take_their_patient_and_day_from_their_own_call(clinic, admin):
    said = {"pattern": "{patient}_{eye}"}
    for number, (name, query) in enumerate(
        [
            ("1_L.jpg", said | {"visit_date": "2024-03-01"}),
            ("2_L.jpg", said | {"visit_date": "2023-03-01"}),
            ("3_L.jpg", said | {"visit_date": "2999-01-01"}),
            ("4_L.jpg", {}),
            ("5_L.jpg", {"unsent": "true", "size": 10**9}),
        ]
    ):
        assert from_folder(admin, name, fundus(number=number), **query).status_code == 201
    assert "by hand" in from_folder(admin, "a.zip", zipped({"6_L.jpg": fundus(number=6)})).json["reason"]
    filed = [line[:3] for batch in clinic.rows(Batch) for line in admin.filed(batch.id).values()]
    assert filed == [
        ("accepted", "1", "2024-03-01"),
        ("accepted", "2", "2023-03-01"),
        ("held", "3", None),
        ("accepted", None, None),
        ("refused", None, None),
        ("refused", None, None),
    ]


@embedded
def test_a_file_outlives_the_closing_of_its_batch(clinic, admin, monkeypatch):
    def slowly(self, *arguments, real=Reception._store):
        monkeypatch.undo()
        let_settle(clinic)
        return real(self, *arguments)

    monkeypatch.setattr(Reception, "_store", slowly)
    assert from_folder(admin, "a.jpg", fundus()).json["status"] == "accepted"
    assert [batch.received for batch in clinic.rows(Batch)] == [0, 1]


def test_a_quiet_source_is_on_failsafe_until_it_sends_or_is_switched_off(clinic, admin, manager):
    def quiet(person=manager):
        return [row["detail"] for row in person.get("failsafe/quiet-sources")["rows"]]

    admin.post("sources", ae_title="CAMERA")
    admin.post("folders/heartbeat", name="Room 2")
    assert quiet() == []
    for source in clinic.rows(Source):
        assert source.quiet_at - source.created_at == pytest.approx(timedelta(days=4), rel=0.01)
    clinic.set(Source, quiet_at=now(), heard_at=now() - timedelta(days=4))
    assert not admin.post("sources/2/test")["ok"]
    admin.post("folders/heartbeat", name="Room 2")  # it runs, but the camera may write elsewhere
    assert (quiet(), quiet(clinic.user("manager", "north"))) == (["CAMERA", "Room 2"], [])
    assert "Room 2" in manager.page("/failsafe/quiet-sources")
    from_folder(admin, "a.jpg", fundus())
    assert quiet() == ["CAMERA"]
    assert "switched off" in admin.submit("/connections/sources/1", enabled="false").text
    assert quiet() == []
    admin.submit("/connections/sources/2", quiet_days="0")
    assert [one.quiet_at for one in clinic.rows(Source)] == [None, None]


@embedded
def test_a_source_is_added_once_and_with_sound_details(clinic, admin, manager):
    assert admin.post("sources", ae_title=" Cam 1 ", address="10.0.4.21/24")["address"] == "10.0.4.0/24"
    for status, new in [
        (409, {"ae_title": "CAM 1"}),
        *((400, {"ae_title": title}) for title in ("", "a" * 17, "a\\b", "камера")),
        (400, {"ae_title": "A", "address": "camera.local"}),
        (404, {"ae_title": "A", "site": "nowhere"}),
    ]:
        assert admin.api("POST", "sources", json=new).status_code == status, new
    assert manager.api("POST", "sources", json={"ae_title": "A"}).status_code == 403
    admin.submit("/connections/sources/1", site="main", address="", quiet_days="7")
    assert [(one.name, one.address, one.quiet_days) for one in clinic.rows(Source)] == [("Cam 1", None, 7)]


def test_only_the_latest_strangers_are_kept(clinic, monkeypatch):
    monkeypatch.setattr(callers, "MOST_STRANGERS", 3)
    for title in "ABCADE":
        assert callers.greet(clinic.database, title, "RIMSCREEN", "127.0.0.1") == "unknown"
    assert [(one.ae_title, one.calls) for one in clinic.rows(Stranger)] == [("A", 2), ("D", 1), ("E", 1)]
