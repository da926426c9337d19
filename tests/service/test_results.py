"""A decided result stays as it was, and reads the same everywhere."""

import csv
import io
import re
import shutil
from datetime import date

import pytest

from rimscreen.audit.tables import Event
from rimscreen.core.programme import Programme
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import Correction
from rimscreen.records.tables.models import ModelVersion
from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import SHIPPED, Bundle
from tests.service.browsing import Form
from tests.service.clinic import Clinic, embedded
from tests.service.grading import (
    Team,
    add_late_photograph,
    add_study,
    analysis_of,
    circle,
    eyes,
    grade,
    post,
    take,
)
from tests.service.photographs import dicom
from tests.service.test_study_report import printed

MARCH, JUNE = date(2024, 3, 1), date(2024, 6, 1)


@pytest.fixture
def remodelled(clinic, tmp_path):
    """The same programme, started again with a model that finds far more risk, and another prevalence."""
    folder = shutil.copytree(SHIPPED, tmp_path / "alarmed")
    fitted = Bundle.load().fitted
    parts = {
        name: part.model_copy(update={"neutral": part.neutral - 1})
        for name, part in fitted.risk.parts.items()
    }
    healthy = fitted.healthy.model_copy(update={"high": [0.01] * 24})
    changed = {"name": "alarmed", "healthy": healthy, "risk": fitted.risk.model_copy(update={"parts": parts})}
    bundle = Bundle.seal(folder, fitted.model_copy(update=changed))
    programme = Programme(clinic.programme.settings.model_copy(update={"model": folder, "prevalence": 0.3}))
    yield Clinic(programme, Analyser(bundle))
    programme.database.engine.dispose()


def report(person, study_id=1):
    return re.sub("Printed .*? UTC", "", printed(person, study_id))


def exported(person):
    started = person.post("exports")
    text = person.api("GET", f"exports/{started['id']}.csv").data.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_a_rescore_is_shown_beside_the_result_and_never_in_its_place(clinic, admin, senior, remodelled):
    admin.upload({f"{eye}.dcm": dicom(eye) for eye in "RL"})
    clinic.analyse()
    grade(senior)
    before = admin.get("studies/1")["result"], report(admin), exported(admin)

    manager = remodelled.user("manager")
    manager.post("rescores", batch_id=1)
    remodelled.analyse()

    for person in (admin, manager):
        assert (person.get("studies/1")["result"], report(person), exported(person)) == before
    (right,) = manager.get("studies/1")["eyes"]["R"]
    assert right["later"]["model"].startswith("alarmed")
    assert right["later"]["assessment"]["risk"] > 5 * right["assessment"]["risk"]
    assert "Since the decision, the model alarmed" in manager.page("/studies/1")
    senior.post("studies/1/amendments", eyes=eyes(left="ungradable"), reason="Hazy")
    assert manager.get("studies/1")["result"]["eyes"]["R"] == before[0]["eyes"]["R"]


def test_a_changed_eye_is_assessed_by_the_model_that_read_it(clinic, admin, remodelled):
    admin.upload({"R.dcm": dicom("R")})
    clinic.analyse()
    admin.post("photographs/1/move", patient_id="007", visit_date=str(MARCH), eye="L")
    (left,) = admin.get("studies/1")["eyes"]["L"]
    assert left["assessment"]["profile"]["eye"] == "L"

    manager = remodelled.user("manager")
    assert manager.get("studies/1")["eyes"]["L"] == [left]
    assert (
        manager.page("/studies/1").split("Rim profile")[1] == admin.page("/studies/1").split("Rim profile")[1]
    )


def test_one_photograph_stands_for_an_eye_everywhere_with_its_correction(clinic, admin, senior):
    add_study(clinic, patient="A", visit_date=MARCH)
    add_late_photograph(clinic, 1)
    review = take(senior)
    post(senior, review, "impression", eyes=eyes())
    drawn = {"disc": circle(50), "cup": circle(38)}
    assert post(senior, review, "corrections", photograph_id=3, outlines=drawn).status_code == 204
    grade(senior, "refer")

    study = admin.get("studies/1")
    right = study["result"]["eyes"]["R"]
    assert right["photograph_id"] == 3
    assert right["assessment"]["profile"]["vcdr"] == pytest.approx(0.76, abs=0.005)
    assert "Vertical CDR 0.76" in report(admin)
    assert "vCDR 0.76" in admin.page("/studies")
    assert "1 Mar 2024: 0.76" in admin.page("/patients/1")
    assert "<dd>0.76</dd>" in admin.page("/studies/1")
    assert "0.76" in [row["vcdr"] for row in exported(admin)]
    add_study(clinic, patient="A", visit_date=JUNE)
    review = take(senior)
    post(senior, review, "impression", eyes=eyes())
    assert "Last visit, vCDR 0.76" in senior.page(f"/review/{review['id']}/case")


def test_a_moved_referral_is_a_decision_and_leaves_the_first_patients_result(clinic, admin, senior):
    for patient, verdict in (("A", "refer"), ("B", "no_refer")):
        add_study(clinic, patient=patient, visit_date=MARCH)
        grade(senior, verdict)

    admin.post("photographs/1/move", patient_id="B", visit_date=str(MARCH))

    first, second = (admin.get(f"studies/{number}")["result"] for number in (1, 2))
    assert (second["outcome"], second["basis"], second["author"]) == ("refer", "moved", "admin-main")
    assert (first["outcome"], first["eyes"]["R"]["photograph_id"]) == ("refer", None)
    told = [(event.study_id, event.details["basis"]) for event in clinic.rows(Event, kind="outcome_set")]
    assert told == [(one.study_id, one.basis) for one in clinic.rows(Decision)]
    assert told[2:] == [(2, "moved"), (1, "upheld")]


def test_a_result_stands_through_a_new_round_unless_its_photographs_leave(clinic, admin, senior):
    add_study(clinic, patient="A", visit_date=MARCH)
    grade(senior)
    result = admin.get("studies/1")["result"]
    add_late_photograph(clinic, 1, "high")
    study = admin.get("studies/1")
    assert (study["outcome"], study["final"], study["result"]) == ("no_refer", False, result)
    assert clinic.user("grader").get("studies/1")["outcome"] is None  # who may yet grade it blind

    admin.post("photographs/1/move", patient_id="B", visit_date=str(MARCH))
    assert [admin.get("studies/1")[key] for key in ("outcome", "result")] == [None, None]


def test_an_amendment_from_a_stale_page_is_refused(clinic, admin, senior):
    add_study(clinic)
    grade(senior)
    one, other = (Form(senior, "/studies/1", "/studies/1/amend") for _ in "12")
    one.send(R="refer", L="no_refer", reason="A notch")
    assert "since you opened it" in other.send(R="no_refer", L="ungradable", reason="Hazy").text
    assert admin.get("studies/1")["referral"]["reason"] == "glaucoma"


@embedded
def test_a_senior_sees_the_figures_of_what_they_may_amend_settle_or_send(clinic, admin):
    team = Team(clinic)
    other = clinic.user("senior", name="other")
    add_study(clinic)
    for person in (team.first, team.second):
        grade(person, "refer")
    assert "Vertical CDR" in report(team.senior)
    assert team.senior.get("studies/1")["eyes"]["R"][0]["outlines"]
    assert other.get("studies")["studies"][0]["eyes"]["R"][0]["outlines"] is None

    add_late_photograph(clinic, 1)
    assert other.get("studies/1")["eyes"]["R"][0]["outlines"] is None
    assert "Vertical CDR" in report(other)
    assert take(other) is None  # who can no longer grade it blind


@embedded
def test_a_correction_is_assessed_by_the_model_that_read_it_or_not_at_all(clinic, remodelled):
    grader = remodelled.user("grader")
    add_study(clinic)
    reading = analysis_of("R", "low")["reading"]
    clinic.set(Analysis, reading=reading | {"disc": reading["disc"] | {"wide": -2}})  # a healthy surround
    review = take(grader)
    post(grader, review, "impression", eyes=eyes())
    drawn = {"photograph_id": 1, "outlines": {"disc": circle(50), "cup": circle(10)}}
    assert post(grader, review, "corrections", **drawn).status_code == 204
    (shown,) = grader.get("studies/1")["eyes"]["R"][0]["corrections"]
    assert clinic.rows(Correction)[0].suggestion == shown["assessment"]["suggestion"] == "no_refer"

    clinic.set(ModelVersion, name="another")
    assert post(grader, review, "corrections", **drawn).status_code == 409
