"""Keeping model versions, running them in shadow, putting them in force and adapting them."""

import numpy as np
import pytest

from rimscreen.core.jobs import Job
from rimscreen.core.keys import model_key
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.models import ModelChoice, ShadowAnalysis
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.bundle import Bundle
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import analysis_of, circle, grade
from tests.service.photographs import dicom, fundus, zipped
from tests.service.proving import UNNAMED, add_cases, other_bundle, prove

SHIPPED = Bundle.load().version


def add_version(clinic, admin, archive):
    answer = admin.api("POST", "models", data=archive, content_type="application/octet-stream")
    assert answer.status_code == 202, answer.json
    prove(clinic)
    return next(one for one in admin.get("models")["versions"] if one["id"] == answer.json["id"])


def evidence(admin, camera=UNNAMED):
    found = admin.get(f"models/camera?camera={camera}")
    return found | {one["reference"]: one for one in found["comparisons"]}


def test_a_version_reads_one_camera_then_all_and_going_back_changes_no_result(
    clinic, admin, senior, tmp_path
):
    def visit(number):
        files = {
            "R.jpg": fundus("R", number),
            "L.dcm": dicom(PatientID=str(number), ManufacturerModelName="X"),
        }
        batch = admin.upload(files, patient_id=str(number), visit_date="2024-03-01")
        clinic.analyse()
        grade(senior)
        return [line["photograph"]["model"] for line in admin.receipt(batch).values()]

    wary, archive = other_bundle(tmp_path, own_files=True)
    assert visit(1) == [SHIPPED, SHIPPED]
    first = admin.get("studies/1")["result"]
    assert add_version(clinic, admin, archive)["state"] == "ready"

    for _ in range(2):
        admin.post("models/choices", model=wary, camera="X", reason="It was better in shadow")
    assert visit(2) == [SHIPPED, wary]
    admin.post("models/choices", model=wary, reason="And on the others")
    assert visit(3) == [wary, wary]
    third = admin.get("studies/3")["result"]
    assert admin.post("rescores", first_date="2024-03-01", last_date="2024-03-01")["photographs"] == 3
    clinic.analyse()
    admin.post("models/choices", reason="Too many referrals")
    assert visit(4) == [SHIPPED, wary]
    admin.post("models/choices", camera="X", reason="Here too")
    assert visit(5) == [SHIPPED, SHIPPED]

    assert (admin.get("studies/1")["result"], admin.get("studies/3")["result"]) == (first, third)
    assert third["eyes"]["R"]["assessment"]["suggestion"] == "refer"
    assert len(clinic.rows(ModelChoice)) == 4
    assert "Too many referrals" in admin.page("/models")


@embedded
def test_a_bundle_that_is_not_whole_or_does_not_run_is_never_used(clinic, admin, tmp_path):
    figures = (Bundle.load().folder / "bundle.json").read_bytes()
    for archive, why in [
        (b"not a ZIP", "no ZIP"),
        (zipped({"run.py": "print()"}), "no valid bundle.json"),
        (zipped({"bundle.json": figures, "../locator.onnx": "other"}), "locator.onnx is missing or damaged"),
        (zipped({"a/bundle.json": figures, "b/bundle.json": figures}), "more than one"),
    ]:
        answer = admin.api("POST", "models", data=archive, content_type="application/octet-stream")
        assert (
            answer.status_code == 400 and why in answer.json["message"] and "/" not in answer.json["message"]
        )

    broken, archive = other_bundle(tmp_path, "broken", effunet=b"no network")
    version = add_version(clinic, admin, archive)
    assert version["state"] == "refused" and "fails on the sample" in version["fault"]
    assert admin.api("POST", "models/choices", json={"model": broken, "reason": "Why not"}).status_code == 409
    assert admin.api("POST", f"models/{version['id']}/shadow", json={"in_shadow": True}).status_code == 409
    assert admin.api("POST", "models/choices", json={"model": SHIPPED, "reason": " "}).status_code == 400


@embedded
def test_photographs_wait_for_a_version_that_the_store_has_lost(clinic, admin, tmp_path, monkeypatch):
    monkeypatch.setattr("rimscreen_workers.analyse.SECONDS_AFTER_AN_OUTAGE", 0)
    wary, archive = other_bundle(tmp_path, own_files=True)
    add_version(clinic, admin, archive)
    stale = Form(admin, "/models", "/models/choices")
    admin.post("models/choices", model=wary, reason="Better")
    assert "out of date" in stale.send(model=SHIPPED, reason="From an old page").text
    clinic.programme.objects.delete(model_key(Bundle.load().fitted.digests["effunet.onnx"]))
    admin.upload({"R.jpg": fundus("R")})
    with pytest.raises(AssertionError, match="Jobs still wait"):
        clinic.analyse()

    admin.api("POST", "models", data=archive, content_type="application/octet-stream")
    clinic.analyse()
    assert [one.model for one in clinic.rows(Analysis)] == [wary]


def test_a_shadow_is_compared_on_the_same_eyes_and_reaches_no_study(clinic, admin, senior, tmp_path):
    labels = b"file,patient_id,diagnosis\na.jpg,1,1\nb.jpg,2,0\n"
    admin.upload({"set.csv": labels, "a.jpg": fundus("L", 1), "b.jpg": fundus("R", 2)}, purpose="validation")
    admin.upload({"R.jpg": fundus("R"), "L.jpg": fundus("L")}, patient_id="7", visit_date="2024-03-01")
    clinic.analyse()
    grade(senior, right="refer")
    admin.post("studies/1/referral", step="sent", destination="Eye clinic")
    admin.post("studies/1/referral", step="attended", right="glaucoma", left="suspect")
    before = admin.get("studies/1")
    wary, archive = other_bundle(tmp_path, own_files=True)
    version = add_version(clinic, admin, archive)

    admin.post(f"models/{version['id']}/shadow", in_shadow=True)
    assert evidence(admin)["validation"]["unscored"] == 2
    prove(clinic)

    found = evidence(admin)
    assert [(found[one]["eyes"], found[one]["cases"]) for one in ("validation", "hospital", "graders")] == [
        (2, 1),
        (1, 1),
        (2, 1),
    ]
    in_force, candidate = found["graders"]["versions"]
    assert (in_force["sensitivity"]["value"], in_force["specificity"]["value"]) == (0, 1)
    assert (candidate["model"], candidate["sensitivity"]["value"], candidate["cases_gained"]) == (wary, 1, 1)
    assert candidate["sensitivity"]["low"] < 0.5
    assert "Only the referred reach a hospital" in admin.page(f"/models/camera?camera={UNNAMED}")
    assert admin.get("studies/1") == before
    assert {one.model for one in clinic.rows(Analysis)} == {SHIPPED}
    assert len(clinic.rows(ShadowAnalysis)) == 4
    assert {job.state for job in clinic.rows(Job) if job.kind == "shadow"} == {"done"}


@embedded
def test_adapting_learns_nothing_from_a_patient_who_opted_out(clinic, admin, senior):
    def why_not():
        admin.post("models/adaptations", camera=UNNAMED)
        prove(clinic)
        return evidence(admin)["adaptations"][0]["fault"]

    labels = b"file,diagnosis,patient_id\nR.jpg,1,\nother.jpg,0,7\n"  # a copy of theirs, and one by their id
    admin.upload({"set.csv": labels, "R.jpg": fundus("R"), "other.jpg": fundus("L", 4)}, purpose="validation")
    admin.upload({"R.jpg": fundus("R"), "L.jpg": fundus("L")}, patient_id="7", visit_date="2024-03-01")
    clinic.analyse()
    grade(senior, right="refer")
    admin.post("studies/1/referral", step="sent", destination="Eye clinic")
    admin.post("studies/1/referral", step="attended", right="glaucoma", left="normal")
    assert "2 patients with glaucoma and 2 without" in why_not()

    clinic.set(Patient, research_opt_out=True)
    assert "0 patients with glaucoma and 0 without" in why_not()


def clinic_cases(count, telling):
    """Cups that hint at the diagnosis, and a feature that gives it away if `telling`."""
    rng, analysis = np.random.default_rng(0), analysis_of("R", "low")
    for number in range(count):
        glaucoma, features = number % 2 == 1, rng.normal(0, 0.3, 384)
        features[0] += 4 * glaucoma * telling
        outlines = {"disc": circle(50), "cup": circle(rng.normal(25 + 4 * glaucoma, 3))}
        disc = analysis["reading"]["disc"] | {"outlines": outlines, "wide": 0, "features": features.tolist()}
        yield glaucoma, analysis | {"reading": analysis["reading"] | {"disc": disc, "model": SHIPPED}}


@embedded
def test_adapting_makes_a_candidate_for_that_camera_alone_or_says_why_not(clinic, admin):
    add_cases(clinic, clinic_cases(80, telling=True), "Telling")
    add_cases(clinic, clinic_cases(80, telling=False), "Plain")
    add_cases(clinic, clinic_cases(10, telling=True), "Small")
    for camera in ("Telling", "Telling", "Plain", "Small"):
        admin.post("models/adaptations", camera=camera)
    prove(clinic)

    (made,), (plain,), (small,) = (
        evidence(admin, one)["adaptations"] for one in ("Telling", "Plain", "Small")
    )
    assert made["figures"]["after"]["auroc"] > made["figures"]["before"]["auroc"] + 0.05
    assert (plain["candidate"], small["candidate"]) == (None, None)
    assert "no sure gain" in plain["fault"] and "It takes 15 of each" in small["fault"]
    assert made["candidate"] in admin.page("/models/camera?camera=Telling")

    choice = {"model": made["candidate"], "reason": "Cross-validated"}
    for camera in (None, "Plain"):
        assert admin.api("POST", "models/choices", json=choice | {"camera": camera}).status_code == 409
    admin.post("models/choices", **choice, camera="Telling")
    prove(clinic)
    found = evidence(admin, "Telling")["validation"]
    assert (found["eyes"], found["taught"]) == (0, 80)

    add_cases(clinic, clinic_cases(1, telling=True), "Telling")  # one of them again, as another site's
    with clinic.database.write() as db:
        db.get_one(Photograph, 171).sha256 = db.get_one(Photograph, 1).sha256[:32] * 2
    assert evidence(admin, "Telling")["validation"]["taught"] == 81
