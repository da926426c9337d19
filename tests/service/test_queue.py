from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Flag, Grade, Grading, Review
from rimscreen.records.tables.studies import Study
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, eyes, grade, post, set_rules, take


@pytest.fixture
def team(clinic):
    return Team(clinic)


def stranded(person):
    return [row["study_id"] for row in person.get("failsafe/stranded")["rows"]]


def change(clinic, table, which, **values):
    with clinic.database.write() as db:
        db.execute(sa.update(table).where(which).values(**values))


def test_urgent_comes_first_then_overdue_then_high_risk_then_the_oldest(clinic, team):
    urgent = add_study(clinic)
    grade(team.first, "refer", urgent=True)
    change(clinic, Grading, Grading.study_id == urgent, turn_at=now() + timedelta(days=1))
    older, newer, high, overdue = (add_study(clinic, score) for score in ("low", "low", "high", "low"))
    change(clinic, Grading, Grading.study_id == overdue, due_at=now() - timedelta(minutes=1))

    assert team.second.get("reviews/workload") == {"waiting": 5, "flags": None}
    assert [grade(team.second)["study_id"] for _ in range(5)] == [urgent, overdue, high, older, newer]


def test_a_lease_is_one_graders_until_it_runs_out(clinic, team):
    add_study(clinic)
    review = take(team.first)
    assert (take(team.first), take(team.second)) == (review, None)
    assert post(team.second, review, "grade", eyes=eyes()).status_code == 404

    clinic.set(Grading, leased_until=now() - timedelta(seconds=1))
    assert post(team.first, review, "renew").status_code == 204
    assert take(team.second) is None

    clinic.set(Grading, leased_until=now() - timedelta(seconds=1))
    assert take(team.second)["study_id"] == 1
    assert post(team.first, review, "grade", eyes=eyes("refer")).status_code == 409
    assert (clinic.rows(Grade), [flag.causes for flag in clinic.rows(Flag)]) == ([], [["late_referral"]])


@embedded
def test_a_grader_may_lease_one_study_ahead_and_no_more(clinic, team):
    for _ in range(3):
        add_study(clinic)
    review = take(team.first)
    ahead = take(team.first, f"?after={review['id']}")
    assert (ahead["study_id"], take(team.first, f"?after={ahead['id']}")) == (2, review)
    post(team.first, ahead, "release")
    assert take(team.second)["study_id"] == 2


@embedded
def test_a_skipped_study_goes_to_others_and_returns_with_its_impression(clinic, team):
    add_study(clinic)
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes("refer"))
    post(team.first, review, "skip")
    assert take(team.first) is None
    post(team.second, take(team.second), "release")

    clinic.set(Review, ended_at=now() - timedelta(hours=2))
    assert post(team.first, take(team.first), "impression", eyes=eyes()).status_code == 409
    grade(team.first)
    assert [(one.eyes[0].impression, one.assisted) for one in clinic.rows(Grade)] == [("refer", False)]


@embedded
def test_a_suspicion_outlasts_the_review_that_was_skipped(clinic, team):
    add_study(clinic)
    review = take(team.first)
    post(team.first, review, "impression", eyes=eyes("refer"))
    post(team.first, review, "skip")
    grade(team.second)
    assert clinic.rows(Grading)[0].stage == "secondary"


def test_submitting_twice_records_one_grade(clinic, team):
    add_study(clinic, left=None)
    review = take(team.first)
    entry = {"eyes": eyes("ungradable"), "note": "A naevus"}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: post(team.first, review, "grade", **entry), range(4)))
    assert {(answer.status_code, answer.json["id"]) for answer in answers} == {(200, 1)}
    assert post(team.first, review, "grade", eyes=eyes()).status_code == 409
    assert len(clinic.rows(Grade)) == len(clinic.rows(Flag)) == 1


@embedded
def test_only_ready_studies_are_offered_or_graded(clinic, team):
    add_study(clinic)
    review = take(team.first)
    clinic.set(Study, state="analysing")
    assert post(team.first, review, "grade", eyes=eyes()).status_code == 409
    assert (take(team.first), take(team.second)) == (None, None)
    clinic.set(Study, state="ready")
    assert grade(team.first) == review


def test_the_last_senior_is_kept_for_arbitration_and_stranded_studies_are_listed(clinic, team):
    add_study(clinic)
    assert take(team.senior) is None
    other = clinic.user("senior", name="other")
    grade(other, "refer")
    assert (take(team.senior), stranded(team.senior)) == (None, [])

    change(clinic, User, User.name.in_([team.first.user.name, team.second.user.name]), active=False)
    assert stranded(team.senior) == [1]
    assert "/studies/1" in team.senior.page("/failsafe/stranded")

    admin = clinic.user("admin")  # who can arbitrate in the senior's place
    assert stranded(admin) == []
    grade(team.senior)
    assert take(admin)["stage"] == "arbitration"


@pytest.mark.parametrize("stack", ["scale"])
def test_twenty_graders_empty_a_queue_with_no_review_given_twice_or_lost(clinic):
    people = [clinic.user("senior" if number < 3 else "grader", name=f"g{number}") for number in range(20)]
    set_rules(clinic)
    study_ids = [add_study(clinic, "high") for _ in range(50)]

    def work(person):
        given = []
        while review := take(person):
            verdict = "refer" if (review["study_id"] + person.user.id) % 3 else "no_refer"
            assert post(person, review, "grade", eyes=eyes(verdict)).status_code == 200
            given.append((review["id"], review["study_id"], person.user.id))
        return given

    given = []
    with ThreadPoolExecutor(20) as pool:
        # Someone who found nothing may be needed again, once another's grade is in.
        while more := [review for reviews in pool.map(work, people) for review in reviews]:
            given += more

    grades = clinic.rows(Grade)
    assert sorted(given) == sorted((one.review_id, one.study_id, one.grader_id) for one in grades)
    assert len(given) == len(clinic.rows(Review))
    assert max(Counter((one.study_id, one.grader_id) for one in grades).values()) == 1
    for study in clinic.rows(Study):
        own = [one for one in grades if one.study_id == study.id]
        arbitrated = ["arbitration"] if own[0].verdicts != own[1].verdicts else []
        assert [one.stage for one in own] == ["primary", "secondary", *arbitrated]
        assert study.outcome == own[-1].outcome
    assert {one.study_id for one in grades} == set(study_ids)
