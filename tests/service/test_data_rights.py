"""A patient's download, their research opt-out, and the retention period."""

import csv
import io
import json
import zipfile
from datetime import timedelta

import pypdfium2
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core import jobs
from rimscreen.core.database import now
from rimscreen.core.keys import original_key
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUpStep
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.reports import exports, research
from rimscreen.rights import retention
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.erasing import tables_with
from tests.service.grading import add_study, grade, post
from tests.service.photographs import dicom, fundus
from tests.service.reporting import words_in
from tests.service.test_carrying import merge, undo
from tests.service.test_corrections import REDRAWN, unmasked_review
from tests.service.test_failsafe import DAY, step, visit
from tests.service.test_research_export import exported


def test_one_download_has_everything_of_theirs_and_nothing_of_anyone_else(clinic, admin, senior, manager):
    right, strayed = fundus("R"), dicom("L", PatientID="Stranger", PatientName="Stranger")
    admin.upload({"a_OD.JPG": right, "a_OS.jpg": fundus("L")}, patient_id="007", visit_date=str(DAY))
    admin.post("patients/1", name="<b>Quill")
    clinic.analyse()
    grade(senior, "refer")
    manager.post(f"mailings/{manager.post('mailings')['id']}", step="sent")
    step(manager, 1, "referral", "attended", right="glaucoma")
    admin.upload({"Stranger.dcm": strayed})
    clinic.analyse()
    manager.post("photographs/3/move", patient_id="007", visit_date=str(DAY + timedelta(days=400)))
    unphotographed = admin.post(
        "visits", patient_id="007", patient_number=1, visit_date=str(DAY + timedelta(days=200))
    )["id"]
    admin.post(f"studies/{unphotographed}/clinical", right_pressure=17)
    admin.upload({"old.jpg": fundus("R", 3)}, purpose="history", patient_id="007", visit_date="2020-01-01")
    clinic.user("grader", name="=curious").get("studies/1")
    clinic.programme.objects.delete(original_key(clinic.rows(Photograph)[1].sha256))

    assert manager.api("GET", "patients/1/record.zip").status_code == 403
    assert "Download the whole record" in admin.page("/patients/1")
    archive = zipfile.ZipFile(io.BytesIO(admin.api("GET", "patients/1/record.zip").data))
    files = {name: archive.read(name) for name in archive.namelist()}
    record, index = json.loads(files["record.json"]), files["index.html"].decode()
    assert files["visits/2024-03-01-study-1/right-eye-1.jpg"] == right
    _, first, second = record["visits"]
    assert "Right 17 mmHg" in index and "Not graded" in index
    assert (first["study"]["outcome"], first["follow_up"]["answer"]["diagnoses"]) == (
        "refer",
        {"R": "glaucoma"},
    )
    assert [name.rsplit("/")[-1] for name in second["files"]] == ["report.pdf", "left-eye-3.jpg"]
    (letter,) = record["letters"]
    assert "Quill" in words_in(pypdfium2.PdfDocument(files[letter]))
    assert "&lt;b&gt;Quill" in index and "Photograph 2 is missing" in index and "another id" in index
    assert all(f'href="{name}"' in index for name in files if name != "index.html")
    assert not [name for name, data in files.items() if b"Stranger" in data]
    seen = {(row[1], row[2]) for row in csv.reader(io.StringIO(files["who-saw-it.csv"].decode()))}
    assert {("'=curious", "Study viewed"), ("admin-main", "Patient's whole record downloaded")} <= seen


def test_an_opt_out_ends_exports_and_outlasts_merges(clinic, senior, manager, monkeypatch):
    def patients():
        return len({row["patient"] for row in exported(manager, manager.post("exports"))})

    def is_gone(export):
        return manager.api("GET", f"exports/{export['id']}.csv").status_code == 404

    for number in range(4):
        visit(clinic, senior, "no_refer", 100 * number, patient=f"P{number + 1}")
    made = manager.post("exports")
    with monkeypatch.context() as patch:  # and one that a worker has begun
        patch.setattr(research, "STUDIES_PER_PART", 1), patch.setattr(jobs, "SECONDS_PER_TURN", 0)
        running = manager.post("exports")
        exports.work(clinic.programme)
    first, second = (Form(manager, "/patients/1", "/patients/1/research") for _ in range(2))
    assert "Opted out of research" in first.send(opted_out="true").text
    assert "out of date" in second.send(opted_out="true").text
    exports.work(clinic.programme)
    assert is_gone(made) and is_gone(running) and patients() == 3

    made = manager.post("exports")
    changes = [merge(manager, 1, "P2"), merge(manager, 2, "P3")]
    assert is_gone(made) and patients() == 1
    assert manager.get("patients/3/research") == {"opted_out": True}
    for change in reversed(changes):
        undo(manager, change)
    assert [manager.get(f"patients/{number}/research")["opted_out"] for number in (1, 2)] == [True, False]
    manager.post("patients/1/research", opted_out=False)
    assert patients() == 4


@embedded
def test_corrected_outlines_leave_out_someone_who_opts_out_even_during_the_download(clinic, admin, senior):
    for number in (1, 2):
        admin.upload({"a_OD.jpg": fundus("R", number)}, patient_id=f"P{number}", visit_date=str(DAY))
        clinic.analyse()
        post(senior, unmasked_review(senior), "corrections", photograph_id=number, outlines=REDRAWN)
        grade(senior, left=None)
    download = admin.api("GET", "corrections.zip")
    admin.post("patients/2/research", opted_out=True)
    for answer in (download, admin.api("GET", "corrections.zip")):
        names = zipfile.ZipFile(io.BytesIO(answer.data)).namelist()
        assert [name for name in names if name.endswith(".jpg")] == ["corrections/images/1.jpg"]


def test_retention_erases_only_those_who_were_listed_and_are_owed_nothing(clinic, admin, senior):
    long_ago, names = (
        now() - timedelta(days=20 * 365),
        ["gone", "attended", "unsent", "sent", "back", "due", "torn"],
    )
    for name in names:
        add_study(clinic, patient=f"quill-{name}", visit_date=long_ago.date())
        grade(senior, "refer" if name in ("attended", "unsent", "sent") else "no_refer")
    step(admin, 2, "referral", "attended"), step(admin, 4, "referral", "sent")
    add_study(clinic, patient="quill-ungraded", visit_date=long_ago.date())
    admin.post("retention", years=8)
    assert admin.get("retention")["count"] == 0  # they were uploaded today
    for table in (Patient, Study, Photograph, Decision, FollowUpStep):
        clinic.set(table, created_at=long_ago)
    clinic.set(Study, due_on=long_ago.date())
    with clinic.database.write() as db:
        db.execute(sa.update(Study).filter_by(id=6).values(due_on=now().date()))
    admin.upload({"empty.jpg": b""}, patient_id="quill-torn", visit_date=str(DAY))

    preview = admin.get("retention")
    assert [row["patient_id"] for row in preview["rows"]] == ["quill-gone", "quill-attended", "quill-back"]
    assert preview["still_waiting"] == 3
    retention.sweep(clinic.programme)
    for wrong in ({"count": 2, "digest": preview["digest"]}, {"count": 3, "digest": "another list's"}):
        assert admin.api("POST", "retention/erase", json=wrong).status_code == 409
    admin.post("retention/erase", count=3, digest=preview["digest"])
    admin.post("retention", years=8)  # which calls it off
    retention.sweep(clinic.programme)
    assert clinic.rows(Event, kind="patient_erased") == []

    assert "3 patients are being erased" in Form(admin, "/retention", "/retention/erase").send(count="3").text
    add_study(clinic, patient="quill-back", visit_date=now().date())
    for _ in range(3):
        retention.sweep(clinic.programme)
    assert [one.id for one in clinic.rows(Patient) if one.erased_at] == [1, 2]
    assert tables_with(clinic, "quill-gone", "quill-attended") == set()
    assert {one.actor_id for one in clinic.rows(Event, kind="patient_erased")} == {admin.user.id}
    assert [admin.get("retention")[key] for key in ("count", "under_way")] == [0, 0]
