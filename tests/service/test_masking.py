from datetime import date

import pytest

from rimscreen.records.tables.grading import Grade
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade, post, set_rules, take
from tests.service.photographs import fundus


@pytest.fixture
def team(clinic):
    return Team(clinic)


def sees_score(person, study_id=1):
    return '"risk"' in person.api("GET", f"studies/{study_id}").text


def graders_seen_by(person):
    return [(one["grader"], one["stage"]) for one in person.get("studies/1")["grades"]]


def test_an_impression_unmasks_the_model_and_the_outcome_unmasks_the_others(clinic, team):
    add_study(clinic)
    review = take(team.first)
    assert not sees_score(team.first)
    post(team.first, review, "impression", eyes=eyes())
    assert sees_score(team.first)
    grade(team.first, "refer")
    assert graders_seen_by(team.first) == [("first", "grade")]
    assert (sees_score(team.second), graders_seen_by(team.second)) == (False, [])

    grade(team.second)
    assert (sees_score(team.second), graders_seen_by(team.second)) == (True, [("second", "grade")])
    assert graders_seen_by(team.senior) == []
    take(team.senior)
    assert graders_seen_by(team.senior) == [("first", "primary"), ("second", "secondary")]
    grade(team.senior)
    assert len(graders_seen_by(team.first)) == 3

    primary = clinic.rows(Grade)[0]
    assert (primary.eyes[0].impression, primary.eyes[0].verdict, primary.assisted) == (
        "no_refer",
        "refer",
        False,
    )
    assert 0 <= primary.impression_seconds <= primary.seconds

    add_late_photograph(clinic, 1)
    assert (sees_score(team.first), graders_seen_by(team.first)) == (False, [("first", "grade")])
    grade(team.first)
    assert clinic.rows(Grade)[-1].assisted


@embedded
def test_a_setting_shows_the_model_from_the_start(clinic, team):
    set_rules(clinic, model_first=True)
    add_study(clinic)
    assert not sees_score(team.first)
    assert not team.first.get(f"reviews/{take(team.first)['id']}")["masked"]
    assert sees_score(team.first)
    grade(team.first)
    assert clinic.rows(Grade)[0].assisted


@embedded
def test_whatever_shows_an_admin_a_score_rules_out_their_blind_grade(clinic, team, admin):
    paths = ["/batches/{}", "/api/v1/batches/{}/receipt", "/studies/{}", "/api/v1/studies/{}", "/studies"]
    for number, path in enumerate(paths, start=1):
        admin.upload({"a.jpg": fundus(number=number)})
        clinic.analyse()
        assert admin.get("reviews/workload")["waiting"] == 1
        admin.page(path.format(number))
        assert take(admin) is None, path

    set_rules(clinic, name="single")
    grade(admin, None)
    assert [one.assisted for one in clinic.rows(Grade)] == [True]


@embedded
def test_an_admin_is_masked_like_any_grader_while_they_hold_a_review(clinic, team, admin):
    add_study(clinic)
    grade(team.first, "refer")
    take(admin)
    assert (sees_score(admin), graders_seen_by(admin)) == (False, [])
    grade(admin)
    assert not clinic.rows(Grade)[-1].assisted


@embedded
def test_a_senior_who_has_opened_a_flag_may_arbitrate_but_not_grade_blind(clinic, team):
    clinic.user("senior", name="other")
    add_study(clinic)
    grade(team.first, "refer", note="A naevus")
    review = take(team.senior)

    assert "A naevus" in team.senior.submit("/flags/1/open").text

    assert (post(team.senior, review, "grade", eyes=eyes()).status_code, take(team.senior)) == (409, None)
    grade(team.second)
    assert take(team.senior)["stage"] == "arbitration"


@embedded
def test_an_earlier_visit_shows_its_profile_only_once_it_is_final(clinic, team):
    def earlier():
        (visit,) = team.first.get(f"reviews/{review['id']}")["earlier"]
        assert visit["photographs"]["R"]["assessment"] is None
        return set(visit["profiles"]), visit["outcome"]

    add_study(clinic, "high", patient="007", visit_date=date(2025, 1, 1))
    add_study(clinic, patient="007", visit_date=date(2024, 1, 1))
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes())
    assert earlier() == (set(), None)
    grade(team.second)
    assert earlier() == ({"R", "L"}, "no_refer")
    assert "Last visit, vCDR 0.40" in team.first.page(f"/review/{review['id']}/case")

    grade(team.first)
    assert "0.40" not in team.second.page(f"/review/{take(team.second)['id']}/case")
