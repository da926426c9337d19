"""Grading again what one grader or one model version touched."""

from datetime import date, timedelta

import pytest

from rimscreen.core.database import now
from rimscreen.follow_up import look_backs, sweeps
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, grade, set_rules, take
from tests.service.test_failsafe import listed, step

DAY = date(2024, 3, 1)


@pytest.fixture
def manager(clinic):
    return clinic.user("manager")


@pytest.fixture
def team(clinic):
    """The first grader has passed study 1, referred 2 and found 3 ungradable. The second passed 4."""
    team = Team(clinic)
    set_rules(clinic, name="single")
    for number, verdict in enumerate(["no_refer", "refer", "ungradable", "no_refer"]):
        add_study(clinic, patient=f"P{number}", visit_date=DAY)
        grade(team.first if number < 3 else team.second, verdict)
    return team


def outcomes(clinic):
    return [study.outcome for study in clinic.rows(Study)]


def progress(person):
    view = person.get("look-backs/1")
    return [view[name] for name in ("held_back", "waiting", "graded", "dropped", "changed")]


def test_a_graders_studies_are_counted_and_then_graded_by_others(clinic, team, manager):
    counted = {"studies": 3, "outcomes": {"no_refer": 1, "refer": 1, "ungradable": 1}}
    assert manager.post("look-backs/preview", grader="first") == counted
    assert "Send 3 studies" in manager.submit("/look-backs/preview", grader="first").text
    yesterday = str(now().date() - timedelta(days=1))
    assert manager.post("look-backs/preview", grader="first", last_date=yesterday)["studies"] == 0
    assert clinic.user("manager", "north").post("look-backs/preview", grader="first")["studies"] == 0
    step(manager, 2, "referral", "sent")
    step(manager, 3, "recall", "closed", reason="declined")

    assert "Under way" in manager.submit("/look-backs", grader="first").text
    assert manager.api("POST", "look-backs", json={"grader": "first"}).status_code == 409
    assert (outcomes(clinic), take(team.first)) == (["no_refer", "refer", "ungradable", "no_refer"], None)
    for verdict in ("refer", "no_refer", "ungradable"):
        grade(team.second, verdict)

    assert outcomes(clinic) == ["refer", "refer", "ungradable", "no_refer"]
    assert progress(manager) == [0, 0, 3, 0, 2]
    changed = manager.get("look-backs/1/changed")["studies"]
    assert [(one["study_id"], one["after"]) for one in changed] == [(1, "refer"), (2, "no_refer")]
    assert "The referral stands" in manager.page("/look-backs/1")
    assert listed(manager) == {"referrals": [1], "sent": [2], "flags": [1]}
    assert "Graded by first" in manager.page("/look-backs")


def test_a_look_back_is_fed_in_behind_todays_studies_and_can_be_stopped(clinic, team, manager, monkeypatch):
    monkeypatch.setattr(look_backs, "WAITING_A_SITE", 1)
    manager.post("look-backs", model="chosen")
    sweeps.sweep(clinic.programme)
    assert (progress(manager), outcomes(clinic)[2:]) == ([3, 1, 0, 0, 0], ["ungradable", "no_refer"])
    today = add_study(clinic)
    assert [grade(team.second)["study_id"] for _ in "12"] == [today, 1]

    recalls = manager.get("failsafe/recalls")
    sweeps.sweep(clinic.programme)
    manager.submit("/look-backs/1/stop")
    assert grade(team.second, "ungradable")["study_id"] == 3
    sweeps.sweep(clinic.programme)
    assert (progress(manager), take(team.second)) == ([0, 0, 2, 2, 0], None)
    assert manager.get("failsafe/recalls") == recalls


@embedded
def test_the_model_closes_no_study_of_a_look_back(clinic, manager):
    team = Team(clinic)
    set_rules(clinic, name="triage", model_first=True)
    add_study(clinic)
    assert outcomes(clinic) == ["no_refer"]
    manager.post("look-backs", model="chosen")
    assert team.first.get(f"reviews/{take(team.first)['id']}")["masked"]


def test_an_open_study_gets_its_result_first_and_new_photographs_keep_the_grader_out(clinic, manager):
    team = Team(clinic)
    add_study(clinic, "high")
    grade(team.first)
    manager.post("look-backs", grader="first")
    assert progress(manager) == [1, 0, 0, 0, 0]
    grade(team.second)
    sweeps.sweep(clinic.programme)
    add_late_photograph(clinic, 1)
    assert (progress(manager), take(team.first)) == ([0, 1, 0, 0, 0], None)
    grade(team.second)
    assert listed(manager)["stranded"] == [1]


@embedded
def test_a_senior_is_kept_to_arbitrate_in_place_of_the_one_who_is_barred(clinic, manager):
    team, other = Team(clinic), clinic.user("senior", name="other")
    add_study(clinic)
    grade(other)
    manager.post("look-backs", grader="other")
    assert (take(other), take(team.senior)) == (None, None)


@embedded
def test_an_erased_patient_is_left_out_and_a_faulty_request_changes_nothing(clinic, team, admin, monkeypatch):
    for scope, status in [
        ({}, 400),
        ({"grader": "first", "model": "chosen"}, 400),
        ({"grader": "nobody"}, 404),
        ({"model": "another"}, 409),
        ({"grader": "first", "first_date": "2024-02-01", "last_date": "2024-01-01"}, 400),
    ]:
        assert admin.api("POST", "look-backs", json=scope).status_code == status
    monkeypatch.setattr(look_backs, "WAITING_A_SITE", 1)
    admin.post("look-backs", grader="first")
    for number in (1, 3):
        admin.post(f"patients/{number}/erase", patient_id=f"P{number - 1}")
    look_backs.feed(clinic.database, seconds=60)
    assert progress(admin) == [0, 1, 0, 2, 0]


@embedded
def test_someone_who_grades_alone_cannot_strand_their_own_studies(clinic, admin):
    set_rules(clinic, name="single")
    add_study(clinic)
    grade(admin)
    assert admin.api("POST", "look-backs", json={"grader": admin.user.name}).status_code == 409
    assert outcomes(clinic) == ["no_refer"]
