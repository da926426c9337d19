"""Triage needs evidence for each camera and version, and a silent trial shows graders nothing."""

from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.proving import survey
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.models import Clearance
from tests.service import grading
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, eyes, grade, post, take
from tests.service.proving import UNNAMED, add_cases, cases_scored, prove


@pytest.fixture
def triage(clinic, admin, monkeypatch):
    """It is on, with no evidence yet, and chosen scores count as the installed model's."""
    chosen = grading.analysis_of
    installed = {"model": clinic.programme.bundle.version}
    monkeypatch.setattr(grading, "analysis_of", lambda eye, score: chosen(eye, score) | installed)
    admin.post("protocol", name="triage", sample_rate=0)


def is_closed_by_model(clinic):
    with clinic.database.write() as db:
        survey.ask(db)
    prove(clinic)
    (round_,) = clinic.rows(Grading, study_id=add_study(clinic))
    assert round_.protocol == ("double" if round_.waits else "triage")
    return not round_.waits


def reason(admin):
    return admin.get(f"models/camera?camera={UNNAMED}")["triage"]["reason"]


def test_triage_waits_for_enough_cases_from_that_very_camera(clinic, admin, triage):
    assert not is_closed_by_model(clinic)
    add_cases(clinic, cases_scored(high=60), "Another")
    add_cases(clinic, cases_scored(high=40, middling=9))
    assert not is_closed_by_model(clinic)
    assert "Triage is off for 1 camera" in admin.page("/studies")
    assert "49 patients with glaucoma" in admin.page("/models")

    add_cases(clinic, cases_scored(high=1))
    assert is_closed_by_model(clinic)
    assert "The lower 95% limit is 92.9%" in reason(admin)
    assert "Triage is off" not in admin.page("/studies")

    add_cases(clinic, cases_scored(low=2))
    assert not is_closed_by_model(clinic)
    ours = [one.kind for one in clinic.rows(Event) if one.details.get("camera") == UNNAMED]
    assert ours == ["triage_stopped", "triage_cleared", "triage_stopped"]


@embedded
def test_a_clearance_holds_only_for_its_limit_and_while_it_is_renewed(clinic, admin, triage):
    add_cases(clinic, cases_scored(high=30, middling=30))
    assert is_closed_by_model(clinic)
    clinic.set(Clearance, created_at=now() - timedelta(days=2))
    assert clinic.rows(Grading, study_id=add_study(clinic))[0].waits
    assert is_closed_by_model(clinic)

    admin.post("protocol", triage_risk=0.05)
    assert clinic.rows(Grading, study_id=add_study(clinic))[0].waits
    assert not is_closed_by_model(clinic)
    assert "would keep 50.0%" in reason(admin)


@embedded
def test_triage_rests_on_no_deleted_set_and_no_trainee(clinic, admin, triage):
    add_cases(clinic, cases_scored(high=60))
    assert is_closed_by_model(clinic)
    admin.api("DELETE", "validation-sets/1")
    worrying, calm = add_study(clinic, right="high"), add_study(clinic)
    assert clinic.rows(Grading, study_id=calm)[0].waits

    trainee, grader = (clinic.user("grader", name=name) for name in ("trainee", "grader"))
    admin.post(f"graders/{trainee.user.id}/trainee")
    for person in (trainee, grader):
        assert grade(person, right="refer")["study_id"] == worrying
    assert "0 patients whom graders referred" in reason(admin)


@embedded
def test_triage_stops_for_a_camera_that_drifts(clinic, admin, triage):
    add_cases(clinic, cases_scored(high=60))
    assert is_closed_by_model(clinic)
    for number in range(25):
        add_study(clinic, patient=f"early {number}", visit_date=date(2024, 1, 1))
    with clinic.database.write() as db:
        db.execute(sa.update(Analysis).values(quality=0.5 + Analysis.id % 5 * 0.01))
    for number in range(25):
        add_study(clinic, patient=f"late {number}", visit_date=now().date())

    assert not is_closed_by_model(clinic)
    assert "drifted: quality up" in reason(admin)


@embedded
def test_in_a_silent_trial_no_grader_ever_sees_the_model(clinic, admin):
    team = Team(clinic)
    assert admin.api("POST", "protocol", json={"name": "silent", "model_first": True}).status_code == 400
    admin.post("protocol", name="silent")
    calm, worrying = add_study(clinic), add_study(clinic, right="high")
    seen = []
    for study_id in (calm, worrying):  # in the order that they came
        for person in (team.first, team.second):
            review = take(person)
            assert review["study_id"] == study_id
            post(person, review, "impression", eyes=eyes())
            seen += [str(person.get(f"reviews/{review['id']}")), person.page(f"/studies/{study_id}")]
            post(person, review, "grade", eyes=eyes(right="refer" if person is team.second else "no_refer"))
    grade(team.senior)
    seen += [str(person.get(f"studies/{calm}")) for person in (team.first, team.senior)]

    assert not any("'risk'" in text or "vCDR" in text for text in seen)
    assert admin.get(f"studies/{calm}")["result"]["eyes"]["R"]["assessment"]["risk"] == 0.001
