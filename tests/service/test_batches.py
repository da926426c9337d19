"""Nothing strands a patient: cancelling, retrying, overdue analyses, retakes and rescores."""

import io
from datetime import timedelta

import sqlalchemy as sa
from PIL import Image

from rimscreen.core.database import now
from rimscreen.intake import batches
from rimscreen.records.tables.analyses import Analysis, AnalysisJob, Rescore
from rimscreen.records.tables.grading import Grade
from rimscreen.records.tables.studies import Round, Study
from rimscreen.serving.parts import sweep
from tests.service.clinic import embedded
from tests.service.grading import grade, set_rules, take
from tests.service.photographs import blank, dicom, fundus


def visit(day, patient="007"):
    return {"patient_id": patient, "visit_date": f"2024-{day}"}


def visits(person):
    return [
        (study["visit_date"][5:], len(study["eyes"]["R"]), len(study["eyes"]["L"]))
        for study in sorted(person.get("studies")["studies"], key=lambda study: study["visit_date"])
    ]


def test_a_cancelled_batch_goes_to_graders_and_can_be_retried(clinic, admin):
    batch_id = admin.open_batch(**visit("03-01"))
    admin.send(batch_id, "x_R.jpg", fundus("R"))
    admin.send(batch_id, "l.dcm", dicom("L"))

    batch = admin.post(f"batches/{batch_id}/cancel")

    assert [batch[key] for key in ("cancelled", "finished", "pending", "failed")] == [True, True, 0, 2]
    assert "cancelled" in admin.send(batch_id, "late.jpg", fundus()).json["message"]
    assert take(clinic.user("grader"))["study_id"] == 1
    assert Image.open(io.BytesIO(admin.browser.get("/photographs/1/view.jpg").data)).size == (700, 700)
    # Only a worker can show a DICOM file, so asking for it queues it again.
    assert admin.browser.get("/photographs/2/view.jpg").status_code == 404
    assert [job.state for job in clinic.rows(AnalysisJob)] == ["failed", "waiting"]

    assert "Queued 1 photograph again" in admin.submit(f"/batches/{batch_id}/retry").text
    clinic.analyse()
    assert (len(clinic.rows(Analysis)), len(clinic.rows(Round))) == (2, 1)


@embedded
def test_sending_a_cancelled_batch_again_finishes_it(clinic, admin):
    admin.post(f"batches/{admin.upload({'a.jpg': fundus()})}/cancel")
    batch_id = admin.upload({"a.jpg": fundus()})
    clinic.analyse()
    assert admin.receipt(batch_id)["a.jpg"]["photograph"]["status"] == "scored"


def test_an_overdue_analysis_releases_its_study_and_keeps_its_turn(clinic, admin):
    admin.upload({"x_L.jpg": fundus()})
    sweep(clinic.programme)
    assert admin.get("studies/1")["state"] == "analysing"

    clinic.set(AnalysisJob, created_at=now() - timedelta(hours=3))
    sweep(clinic.programme)
    assert take(clinic.user("grader"))["study_id"] == 1
    clinic.analyse()
    assert (len(clinic.rows(Analysis)), len(clinic.rows(Round))) == (1, 1)


def test_the_sweeper_finishes_releasing_a_batch(clinic, admin, monkeypatch):
    monkeypatch.setattr(batches, "STUDIES_AT_ONCE", 2)
    batch_id = admin.open_batch()
    for number in range(5):
        admin.send(batch_id, "a.jpg", fundus(number=number))
    monkeypatch.setattr(batches, "SECONDS_OF_RELEASING", 0)
    assert not admin.post(f"batches/{batch_id}/cancel")["finished"]

    monkeypatch.setattr(batches, "SECONDS_OF_RELEASING", 60)
    sweep(clinic.programme)
    assert admin.get(f"batches/{batch_id}")["finished"]
    assert [study.state for study in clinic.rows(Study)] == ["ready"] * 5


def test_the_time_left_follows_the_workers_pace(clinic, admin):
    admin.upload({"a.jpg": fundus(), "b.jpg": fundus("R")})
    assert admin.get("batches/1")["seconds_left"] is None
    clinic.analyse()
    admin.upload({f"{number}.jpg": fundus(number=number) for number in range(1, 5)})
    clinic.set(Analysis, created_at=now() - timedelta(seconds=60))

    assert 120 <= admin.get("batches/2")["seconds_left"] < 240
    assert "minutes left" in admin.page("/batches/2")


def test_a_retake_completes_the_original_study(clinic, admin):
    first = admin.upload({"x_R.jpg": fundus("R"), "x_L.jpg": blank()}, **visit("03-01"))
    clinic.analyse()
    assert [(one["eye"], one["file"]) for one in admin.get(f"batches/{first}/retakes")["retakes"]] == [
        ("L", "x_L.jpg")
    ]

    retake = {"IMG_1.jpg": fundus("L")}
    admin.upload(retake, **visit("03-09"))
    clinic.analyse()
    assert visits(admin) == [("03-01", 1, 2)]
    study = admin.get("studies/1")
    assert (study["round"], study["eyes"]["L"][0]["status"]) == (2, "scored")
    assert admin.get(f"batches/{first}/retakes")["retakes"] == []
    assert admin.receipt(admin.upload(retake, **visit("03-09")))["IMG_1.jpg"]["status"] == "duplicate"

    admin.post("changes/1/undo")
    assert visits(admin) == [("03-01", 1, 1), ("03-09", 0, 1)]


@embedded
def test_only_a_lacking_eye_soon_after_is_a_retake_in_whatever_order_an_archive_comes(clinic, admin):
    taken = [("0305", "L"), ("0301", "R"), ("0320", "R"), ("0325", "R"), ("0901", "L")]
    admin.upload({f"{day}.dcm": dicom(eye, StudyDate=f"2024{day}") for day, eye in taken})
    clinic.analyse()

    assert visits(admin) == [("03-01", 1, 1), ("03-20", 1, 0), ("03-25", 1, 0), ("09-01", 0, 1)]
    assert {study["state"] for study in admin.get("studies")["studies"]} == {"ready"}


@embedded
def test_an_uploader_reports_an_absent_eye(clinic, admin):
    uploader = clinic.user("uploader")
    batch_id = uploader.upload({"x_R.jpg": fundus("R")}, **visit("03-01"))
    set_rules(clinic, name="single")
    clinic.analyse()
    grade(clinic.user("grader"), left=None)
    assert uploader.api("POST", "studies/1/absent-eye", json={"eye": "R"}).status_code == 409

    uploader.submit("/studies/1/absent-eye", eye="L")

    assert [(one.absent_eye, one.round_number, one.outcome) for one in clinic.rows(Study)] == [
        ("L", 2, "ungradable")
    ]
    assert uploader.get(f"batches/{batch_id}/retakes")["retakes"] == []


def test_a_rescore_adds_analyses_and_changes_no_grade(clinic, admin):
    batch_id = admin.upload({"r.jpg": fundus("R"), "l.jpg": fundus("L")}, **visit("03-01"))
    admin.upload({"r.jpg": fundus("R", 1)}, **visit("09-01"))
    set_rules(clinic, name="single")
    clinic.analyse()
    grader = clinic.user("grader")
    for _ in range(2):
        review = take(grader)
        eyes = {eye: {"grade": "refer"} for eye in ("RL" if review["study_id"] == 1 else "R")}
        grader.post(f"reviews/{review['id']}/grade", eyes=eyes)
    assert admin.api("POST", "rescores", json={"batch_id": batch_id}).status_code == 409
    clinic.set(Analysis, model="older")

    rescore = admin.post("rescores", batch_id=batch_id)
    assert rescore["pending"] == admin.post(f"rescores/{rescore['id']}/cancel")["cancelled"] == 2
    admin.post(f"rescores/{rescore['id']}/retry")
    assert admin.post("rescores", first_date="2024-01-01", last_date="2024-12-31")["photographs"] == 1
    with clinic.database.write() as db:
        db.execute(sa.update(Rescore).filter_by(batch_id=None).values(model="newer"))
    assert admin.get(f"batches/{batch_id}")["finished"]
    clinic.analyse()

    assert [(one["done"], one["failed"]) for one in admin.get("rescores")["rescores"]] == [(0, 1), (2, 0)]
    assert "another model" in admin.page("/batches/rescores")
    assert [one.model for one in clinic.rows(Analysis)] == ["older"] * 3 + [
        clinic.programme.bundle.version
    ] * 2
    assert [(one.outcome, one.round_number) for one in clinic.rows(Study)] == [("refer", 1)] * 2
    assert len(clinic.rows(Grade)) == 2
    assert clinic.user("manager").get("rescores")["rescores"] == []
