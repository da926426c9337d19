import random
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimscreen.audit.tables import Event
from rimscreen.core.problems import Problem
from rimscreen.grading import grades, rounds
from rimscreen.grading.entries import EyeEntry, both_eyes, outcome_of
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import Correction, Flag, Grade, Grading
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import (
    Team,
    add_late_photograph,
    add_study,
    circle,
    eyes,
    grade,
    post,
    set_rules,
    take,
)

EYE = st.sampled_from(["R", "L"])
ENTRY = st.builds(EyeEntry, grade=st.sampled_from(["refer", "no_refer", "ungradable", "absent"]))


@pytest.fixture
def team(clinic):
    return Team(clinic)


def outcome(clinic, study_id=1):
    return clinic.rows(Study, id=study_id)[0].outcome


def amend(person, right="no_refer", reason="Seen again", **more):
    return person.api("POST", "studies/1/amendments", json={"eyes": eyes(right), "reason": reason} | more)


@given(st.dictionaries(EYE, ENTRY), st.sets(EYE), st.sets(EYE))
def test_no_missing_or_ungradable_eye_ever_yields_no_refer(entered, photographed, scored):
    try:
        result = outcome_of(both_eyes(entered, photographed, scored & photographed))
    except Problem:
        assert photographed - set(entered) or any(
            entered[eye].grade == "absent" for eye in scored & photographed
        )
        return
    said = {eye: entry.grade for eye, entry in entered.items()}
    passed = {eye for eye in photographed if said[eye] == "no_refer"}
    absent = {eye for eye in said if said[eye] == "absent"}
    assert (result == "refer") == ("refer" in said.values())
    assert (result == "no_refer") == (bool(passed) and passed | absent == {"R", "L"})


def test_from_primary_through_arbitration_to_an_amendment(clinic, team):
    add_study(clinic)
    assert grade(team.first, "refer")["stage"] == "grade"
    assert take(team.first) is None
    assert amend(team.senior).status_code == 409
    assert grade(team.second)["stage"] == "grade"
    assert (outcome(clinic), take(team.first), take(team.second)) == (None, None, None)
    assert grade(team.senior, "refer")["stage"] == "arbitration"
    assert outcome(clinic) == "refer"

    assert [amend(team.first).status_code, amend(team.senior, reason=" ").status_code] == [403, 422]
    assert amend(team.senior, round=7).status_code == 409
    assert amend(team.senior).status_code == 201

    manager = clinic.user("manager")
    study = manager.get("studies/1")
    assert [one["stage"] for one in study["grades"]] == ["primary", "secondary", "arbitration", "amendment"]
    assert [one["outcome"] for one in study["decisions"]] == ["refer", "no_refer"]
    assert manager.get("reports/programme")["outcomes"] == {"refer": 0, "no_refer": 1, "ungradable": 0}
    assert len(clinic.rows(Event, kind="outcome_amended", actor_id=team.senior.user.id)) == 1


def test_which_studies_get_a_second_reading(clinic, team):
    cases = [
        # the right eye's score, impression and grade; the chance of a second reading
        ("low", "no_refer", "no_refer", 0),
        ("low", None, "no_refer", 0),
        ("low", "refer", "no_refer", 1),
        ("low", "ungradable", "no_refer", 1),
        ("low", "no_refer", "refer", 1),
        ("low", None, "ungradable", 1),
        ("high", "no_refer", "no_refer", 1),
        ("flagged", "no_refer", "no_refer", 1),
        ("unscored", "no_refer", "no_refer", 1),
        (None, None, "no_refer", 1),
    ]
    for score, impression, verdict, chance in cases:
        study_id = add_study(clinic, score)
        if impression:
            assert post(team.first, take(team.first), "impression", eyes=eyes(impression)).status_code == 204
        grade(team.first, verdict)
        (grading,) = clinic.rows(Grading, study_id=study_id)
        assert (grading.second_chance, grading.stage) == (chance, "secondary" if chance else "closed")
        assert clinic.rows(Grade)[-1].eyes[0].impression == impression


@embedded
def test_the_quality_sample_is_random_and_its_chance_is_stored(clinic, team, monkeypatch):
    monkeypatch.setattr(rounds, "chance", random.Random(1))
    set_rules(clinic, sample_rate=0.25)
    for _ in range(24):
        add_study(clinic)
        grade(team.first)
    gradings = clinic.rows(Grading)
    assert {(one.second_chance, one.sampled, one.stage) for one in gradings} == {
        (0.25, True, "secondary"),
        (0.25, False, "closed"),
    }
    assert 2 <= sum(one.sampled for one in gradings) <= 12


@embedded
def test_graders_who_refer_different_eyes_are_arbitrated(clinic, team):
    add_study(clinic)
    grade(team.first, "refer", "no_refer")
    grade(team.second, "no_refer", "refer")
    assert take(team.senior)["stage"] == "arbitration"


@embedded
def test_an_eye_is_left_out_only_when_graders_confirm_that_it_is_absent(clinic, team):
    set_rules(clinic, name="single")
    for left, expected in [(None, "ungradable"), ("no_refer", "ungradable"), ("absent", "no_refer")]:
        study_id = add_study(clinic, left=None)
        clinic.set(Study, absent_eye="L")
        grade(team.first, left=left)
        assert outcome(clinic, study_id) == expected

    add_study(clinic)
    review = take(team.first)
    for left, words in [(None, "needs a grade"), ("absent", "cannot be absent")]:
        assert words in post(team.first, review, "grade", eyes=eyes(left=left)).json["message"]
    assert post(team.first, review, "grade", eyes=eyes(), urgnet=True).status_code == 422


def test_findings_go_to_a_senior_at_once_whatever_the_grade(clinic, team):
    haemorrhage = {"grade": "no_refer", "findings": ["disc_haemorrhage"]}
    for entry in ({"right": haemorrhage}, {"note": "A naevus"}, {"urgent": True}, {}):
        add_study(clinic)
        grade(team.first, **entry)

    listed = team.senior.get("flags")["flags"]
    opened = [team.senior.api("POST", f"flags/{flag['id']}/open").json for flag in listed]
    assert [flag["causes"] for flag in opened] == [["urgent"], ["disc_haemorrhage"], ["incidental"]]
    assert team.senior.get("reviews/workload")["flags"] == 3

    settle = ("POST", f"flags/{listed[0]['id']}/settle")
    assert [team.senior.api(*settle, json={"action": "Phoned"}).status_code for _ in "12"] == [200, 409]
    assert len(team.senior.get("flags")["flags"]) == 2


@embedded
def test_grade_stage_and_outcome_commit_together(clinic, team, monkeypatch):
    add_study(clinic)
    review = take(team.first)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(grades.flags, "raise_flag", lambda *_: 1 / 0)
        post(team.first, review, "grade", eyes=eyes())
    assert (clinic.rows(Grade), clinic.rows(Decision), outcome(clinic)) == ([], [], None)
    assert grade(team.first) == review


def test_triage_closes_only_low_risk_studies_and_grades_a_sample(clinic, team):
    set_rules(clinic, name="triage")
    for score in ("low", "middling", "high", "flagged", "unscored", None):
        add_study(clinic, score)
    assert [study.outcome for study in clinic.rows(Study)] == ["no_refer", None, None, None, None, None]
    assert [(one.basis, one.grade_id) for one in clinic.rows(Decision)] == [("model", None)]
    assert {one.protocol for one in clinic.rows(Grading)} == {"triage"}

    set_rules(clinic, name="triage", sample_rate=1)
    assert outcome(clinic, add_study(clinic)) is None


def test_a_new_round_refuses_a_stale_grade_but_passes_on_its_flag(clinic, team):
    add_study(clinic)
    review = take(team.first)
    add_late_photograph(clinic, 1)

    for _ in "12":
        answer = post(team.first, review, "grade", eyes=eyes(), urgent=True)
        assert (answer.status_code, "gone to a senior" in answer.json["message"]) == (409, True)
    assert (clinic.rows(Grade), len(clinic.rows(Flag))) == ([], 1)
    assert take(team.first)["id"] != review["id"]


@embedded
def test_a_referral_stands_through_later_rounds_until_a_senior_withdraws_it(clinic, team):
    add_study(clinic)
    grade(team.first, "refer")
    grade(team.second, "refer")
    set_rules(clinic, name="triage")
    add_late_photograph(clinic, 1)

    grade(team.first)
    grade(team.second)

    assert (outcome(clinic), [flag.causes for flag in clinic.rows(Flag)]) == ("refer", [["referral_stands"]])
    amend(team.senior)
    assert outcome(clinic) == "no_refer"


@embedded
def test_a_late_photograph_does_not_let_one_grader_overrule_another(clinic, team):
    add_study(clinic)
    grade(team.first, "refer", urgent=True)
    add_late_photograph(clinic, 1)
    grade(team.second)
    assert (outcome(clinic), clinic.rows(Grading)[-1].urgent) == (None, True)


@embedded
def test_the_settings_page_changes_the_protocol_of_ungraded_studies(clinic, team, admin):
    add_study(clinic, "high")
    fields = {"name": "single", "sample_rate": "12.5", "triage_risk": "1", "deadline_days": "3"}
    for bad in ({"sample_rate": "101"}, {"sample_rate": "nan"}, {"triage_risk": "x"}, {"name": "none"}):
        assert (
            admin.browser.post(
                "/settings", data=fields | bad | {"csrf_token": admin.csrf_token()}
            ).status_code
            == 400
        )

    assert 'value="12.5"' in admin.submit("/settings", **fields).text

    grade(team.first, "refer")
    assert (outcome(clinic), admin.get("studies/1")["protocol"]) == ("refer", "single")
    changed = admin.api("POST", "protocol", json={"model_first": True}).json
    assert changed == admin.get("protocol")
    assert (changed["name"], changed["sample_rate"], changed["model_first"]) == ("single", 0.125, True)


def test_erasure_wipes_text_and_outlines_and_keeps_the_counts(clinic, team):
    add_study(clinic, patient="7", visit_date=date(2024, 3, 1))
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes())
    post(team.first, review, "corrections", photograph_id=1, outlines={"disc": circle(50), "cup": circle(30)})
    grade(team.first, "refer", note="A name")

    clinic.user("admin", name="eraser").post("patients/1/erase", patient_id="7")

    assert [(one.note, one.outcome) for one in clinic.rows(Grade)] == [(None, "refer")]
    assert (
        [one.note for one in clinic.rows(Flag)] == [one.outlines for one in clinic.rows(Correction)] == [None]
    )
    assert (take(team.second), team.senior.get("flags")["flags"]) == (None, [])
