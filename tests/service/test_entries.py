"""A referral, flag or note reaches a senior, however its review ends."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.grading import leases
from rimscreen.records.tables.entries import Draft, FlagEye
from rimscreen.records.tables.grading import Flag, Grading
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, eyes, grade, post, take

FOUND = {"eyes": eyes(left="refer"), "urgent": True, "note": "Drusen"}
CAUSES = ["urgent", "incidental", "late_referral"]
SWAP = [{"photograph_id": 1, "eye": "L"}, {"photograph_id": 2, "eye": "R"}]


@pytest.fixture
def team(clinic):
    return Team(clinic)


@pytest.fixture
def review(clinic, team):
    add_study(clinic)
    return take(team.first)


def flagged(clinic):
    return [(flag.causes, flag.note) for flag in clinic.rows(Flag)]


def run_out(clinic):
    clinic.set(Grading, leased_until=now() - timedelta(seconds=1))


@pytest.mark.parametrize("ending", ["skip", "release", "run out", "passed in another tab"])
def test_a_draft_reaches_a_senior_however_its_review_ends(clinic, team, review, ending):
    assert post(team.first, review, "draft", **FOUND).status_code == 204
    assert flagged(clinic) == []
    if ending == "run out":
        run_out(clinic)
        take(team.second)
    elif ending == "passed in another tab":
        grade(team.first)
    else:
        post(team.first, review, ending)
    assert (flagged(clinic), clinic.rows(Draft)) == ([(CAUSES, "Drusen")], [])
    assert [(one.eye, one.photograph_ids) for one in clinic.rows(FlagEye, verdict="refer")] == [("L", [2])]


@embedded
def test_a_draft_that_is_graded_or_taken_back_raises_nothing_more(clinic, team, review):
    post(team.first, review, "draft", **FOUND, tab="a")
    post(team.first, review, "draft", eyes=eyes(left="refer"), tab="a")
    grade(team.first, left="refer")
    late = post(team.first, review, "draft", eyes=eyes(left="refer"))
    assert (late.json["code"], flagged(clinic), clinic.rows(Draft)) == ("review_ended", [], [])


@embedded
def test_one_tab_cannot_take_back_what_another_entered(clinic, team, review):
    post(team.first, review, "draft", **FOUND, tab="a")
    post(team.first, review, "draft", **FOUND | {"note": "Drusen, many"}, tab="b")
    assert flagged(clinic) == []
    post(team.first, review, "draft", eyes=eyes(), tab="a")
    assert flagged(clinic) == [(CAUSES, "Drusen, many")]


def test_drafts_racing_the_loss_of_a_lease_raise_one_flag(clinic, team):
    for _ in range(8):
        study_id = add_study(clinic)
        review = take(team.first)
        calls = [("draft", FOUND), ("release", {}), ("draft", FOUND), ("draft", FOUND)]
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda call, one=review: post(team.first, one, call[0], **call[1]), calls)
            assert {answer.status_code for answer in answers} <= {204, 409}
        assert [flag.causes for flag in clinic.rows(Flag, study_id=study_id)] == [CAUSES]
        grade(team.second)
        grade(team.first)
    assert clinic.rows(Draft) == []


@embedded
def test_another_grader_may_deliver_a_draft_only_with_its_ticket(clinic, team, review):
    ticket = html.unescape(re.search(r'data-ticket="(.+?)"', team.first.page("/review/1/case"))[1])
    run_out(clinic)
    second = take(team.second)
    assert post(team.second, review, "draft", **FOUND).status_code == 404
    assert post(team.second, review, "draft", **FOUND, ticket="é").status_code == 404
    assert post(team.first, second, "draft", **FOUND, ticket=ticket).status_code == 404
    assert flagged(clinic) == []
    assert post(team.second, review, "draft", **FOUND, ticket=ticket).json["code"] == "sent_to_senior"
    assert flagged(clinic) == [(CAUSES, "Drusen")]


@pytest.mark.parametrize("change", [{"active": False}, {"role": "uploader"}, {"sites": []}])
def test_a_grader_who_may_no_longer_grade_gives_back_their_study(clinic, team, review, change):
    def when_the_grader_is(change):
        with clinic.database.write() as db:
            user = db.get_one(User, team.first.user.id)
            for name, value in change.items():
                setattr(user, name, value)
            leases.release_barred(db, "command_line", user)

    post(team.first, review, "draft", **FOUND)
    when_the_grader_is({})
    assert take(team.second) is None
    when_the_grader_is(change)
    assert (take(team.second)["study_id"], flagged(clinic)) == (1, [(CAUSES, "Drusen")])


@embedded
def test_a_change_of_eye_carries_the_draft_or_else_flags_it(clinic, team, review):
    post(team.first, review, "draft", **FOUND)
    renewed = post(team.first, review, "eyes", changes=SWAP, draft=FOUND | {"eyes": eyes("refer")}).json
    assert (flagged(clinic), [one.review_id for one in clinic.rows(Draft)]) == ([], [renewed["id"]])
    post(team.first, renewed, "eyes", changes=[{"photograph_id": 1, "eye": "R"}])
    assert (flagged(clinic), clinic.rows(Draft)) == ([(CAUSES, "Drusen")], [])
