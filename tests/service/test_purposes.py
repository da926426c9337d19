"""History and validation uploads are analysed, and kept out of everything that screening sets off."""

from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.models import ValidationCase
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study
from tests.service.clinic import embedded
from tests.service.grading import grade, take
from tests.service.photographs import blank, fundus

VISIT = {"patient_id": "7", "visit_date": "2024-03-01"}


def pair(number=0):
    return {"R.jpg": fundus("R", number), "L.jpg": fundus("L", number)}


def listed(person):
    return {one["name"]: one["count"] for one in person.get("failsafe")["lists"] if one["count"]}


def test_history_is_there_to_compare_with_and_for_nothing_else(clinic, admin, senior):
    old = {"R.jpg": fundus("R"), "L.jpg": blank(), "torn.jpg": b"no picture"}
    batch = admin.upload(old, purpose="history", patient_id="7", visit_date="2024-02-20")
    admin.upload({"nobody.jpg": fundus("L", 9)}, purpose="history")
    assert listed(admin) == {}
    clinic.analyse()

    assert admin.receipt(batch)["R.jpg"]["photograph"]["status"] == "scored"
    assert (take(senior), listed(admin), admin.get("studies")["studies"]) == (None, {}, [])
    assert admin.get(f"batches/{batch}/retakes")["retakes"] == []
    counts = admin.get("reports/programme")
    assert (counts["photographs"], counts["analyses"], counts["studies"]) == (0, 0, 0)
    assert "Earlier visit" in admin.page("/studies/1")

    admin.upload(pair(1), **VISIT)  # within a retake's six weeks
    clinic.analyse()
    review = senior.get(f"reviews/{take(senior)['id']}")
    assert review["study"]["visit_date"] == "2024-03-01"
    assert [visit["visit_date"] for visit in review["earlier"]] == ["2024-02-20"]
    assert admin.get("reports/programme")["studies"] == 1


@embedded
def test_a_clinic_sent_as_history_by_mistake_is_graded_once_it_is_sent_for_screening(clinic, admin, senior):
    admin.upload(pair(), purpose="history", **VISIT)
    clinic.analyse()
    again = admin.upload(pair(), **VISIT)

    assert {line["status"] for line in admin.receipt(again).values()} == {"duplicate"}
    assert grade(senior, right="refer")["study_id"] == 1


@embedded
def test_an_archive_never_sends_a_screened_visit_back_or_takes_one_out_of_the_queue(clinic, admin, senior):
    admin.upload(pair(), **VISIT)
    clinic.analyse()
    archive = admin.upload(pair() | {"R2.jpg": fundus("R", 5)}, purpose="history", **VISIT)
    clinic.analyse()

    assert [line["status"] for line in admin.receipt(archive).values()] == ["duplicate", "duplicate", "held"]
    assert [(one.stage, one.round_number) for one in clinic.rows(Grading)] == [("primary", 1)]


def test_a_validation_set_is_kept_apart_from_patients(clinic, admin, senior):
    labels = "file,patient,glaucoma\nR.jpg,7,\uff11\nL.jpg,7,N\nblank.jpg,8,\nodd.jpg,9,perhaps\n".encode()
    files = {"labels.csv": labels} | pair() | {"blank.jpg": blank(), "odd.jpg": fundus("L", 3)}
    batch = admin.upload(files, purpose="validation")
    clinic.analyse()

    receipt = admin.receipt(batch)
    assert [line["status"] for line in receipt.values()][1:] == ["accepted", "accepted", "refused", "refused"]
    assert "no diagnosis" in receipt["blank.jpg"]["reason"] and "perhaps" in receipt["odd.jpg"]["reason"]
    assert receipt["R.jpg"]["photograph"]["assessment"]["risk"] > 0
    assert [(one.eye, one.glaucoma) for one in clinic.rows(ValidationCase)] == [("R", True), ("L", False)]
    assert (clinic.rows(Patient), clinic.rows(Study), listed(admin)) == ([], [], {})
    assert "/upload?purpose=validation" in admin.page(f"/batches/{batch}")

    admin.upload(pair(), **VISIT)  # the same bytes, for screening
    clinic.analyse()
    assert grade(senior)
    assert admin.api("DELETE", f"validation-sets/{batch}").status_code == 204
    assert clinic.rows(ValidationCase) == []
    assert [one.erased for one in clinic.rows(Photograph)] == [True, True, False, False]
    assert admin.browser.get("/photographs/3/view.jpg").status_code == 200


@embedded
def test_a_set_sent_again_is_put_right_and_erasure_takes_a_patients_copy(clinic, admin):
    admin.upload({"set.csv": b"file,diagnosis\nR.jpg,0\nL.jpg,0\n"} | pair(), purpose="validation")
    admin.upload({"set.csv": b"file,diagnosis,camera\nR.jpg,1,X\nL.jpg,0,X\n"} | pair(), purpose="validation")
    assert [one.glaucoma for one in clinic.rows(ValidationCase)] == [True, False]
    assert [one.camera for one in clinic.rows(Photograph)] == ["X", "X"]

    admin.upload({"R.jpg": fundus("R")}, **VISIT)
    admin.post("patients/1/erase", patient_id="7")
    assert [one.erased for one in clinic.rows(Photograph)] == [True, False, True]
    assert len(clinic.rows(ValidationCase)) == 1


@embedded
def test_a_screening_file_that_was_held_is_graded_though_an_archive_has_it_too(clinic, admin, senior):
    def held():
        return admin.get("failsafe/held")["rows"]

    admin.upload({"R.jpg": fundus("R", 1)}, purpose="history")  # of nobody, so the next is held
    admin.upload({"R.jpg": fundus("R", 1)}, **VISIT)
    admin.post(f"held/{held()[0]['id']}/accept", **VISIT)

    undated = b"file,patient_id\nR.jpg,8\n"
    admin.upload({"manifest.csv": undated, "R.jpg": fundus("R", 2)})
    admin.upload({"R.jpg": fundus("R", 2)}, purpose="history", **VISIT | {"patient_id": "8"})
    clinic.analyse()
    assert held() == [] and grade(senior, left=None) and grade(senior, left=None)

    admin.upload({"L.jpg": fundus("L", 1)}, purpose="history", **VISIT)  # held, since it was screened
    admin.upload({"L.jpg": fundus("L", 1)}, **VISIT)
    clinic.analyse()
    assert held() == [] and senior.get(f"studies/{grade(senior)['study_id']}")["round"] == 2
