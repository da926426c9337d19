"""A referral, flag or note reaches a senior, however its review ends."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.grading import leases
from rimscreen.pathway.placing import place, refresh
from rimscreen.records.tables.grading import Draft, Flag, FlagEye, Grade, Grading
from rimscreen.records.tables.studies import Study
from rimscreen.reports.corrections_export import corrected_photographs
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, circle, eyes, grade, post, take
from tests.service.reporting import pdf_of, words_in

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


def test_a_draft_reaches_a_senior_though_nobody_asks_for_its_study(clinic, team, review):
    post(team.first, review, "draft", **FOUND)
    leases.sweep(clinic.database)
    assert flagged(clinic) == []
    for _ in range(2):
        run_out(clinic)
        leases.sweep(clinic.database)
        assert flagged(clinic) == [(CAUSES, "Drusen")]
    assert len(clinic.rows(Draft)) == 1
    assert post(team.first, review, "renew").status_code == 204
    assert clinic.rows(Grading)[0].leased_until > now()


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


@pytest.mark.parametrize("change", [{"active": False}, {"roles": ["uploader"]}, {"sites": []}])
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


def test_a_grade_from_a_second_tab_is_refused_but_reaches_a_senior(clinic, team, review):
    grade(team.first)
    for _ in "12":
        answer = post(team.first, review, "grade", **FOUND)
        assert (answer.status_code, answer.json["code"]) == (409, "sent_to_senior")
    assert (flagged(clinic), len(clinic.rows(Grade))) == ([(CAUSES, "Drusen")], 1)


def test_a_new_round_passes_on_the_draft_and_starts_with_none(clinic, team, review):
    post(team.first, review, "draft", **FOUND)
    add_late_photograph(clinic, 1)
    assert (flagged(clinic), clinic.rows(Draft)) == ([(CAUSES, "Drusen")], [])
    assert "Drusen" not in team.first.page(f"/review/{take(team.first)['id']}/case")


def test_a_late_entry_follows_its_photographs_to_another_study(clinic, team, review):
    elsewhere = add_study(clinic)
    with clinic.database.write() as db:
        for photograph_id, eye in ((1, "R"), (2, "L")):
            place(db, "worker", photograph_id, elsewhere, eye, "name")
        refresh(db, "worker", Study.id.in_([1, elsewhere]))
    assert post(team.first, review, "grade", **FOUND).json["code"] == "sent_to_senior"
    assert [flag.study_id for flag in clinic.rows(Flag)] == [elsewhere]


def test_an_erasure_leaves_no_draft_and_takes_no_late_note(clinic, team, admin):
    add_study(clinic, patient="007")
    review = take(team.first)
    post(team.first, review, "draft", **FOUND)
    admin.post("patients/1/erase", patient_id="007")
    for action in ("draft", "grade"):
        refused = post(team.first, review, action, **FOUND)
        assert (refused.status_code, "erased" in refused.json["message"]) == (409, True)
    assert clinic.rows(Draft) == []
    assert [flag for flag in clinic.rows(Flag) if flag.note or not flag.settled_at] == []


@embedded
def test_a_flag_says_whose_it_is_what_they_found_and_who_settled_it(clinic, team, review):
    run_out(clinic)
    post(team.second, take(team.second), "eyes", changes=SWAP)
    post(team.first, review, "grade", eyes=eyes(left={"grade": "refer", "findings": ["large_cup"]}))
    settled = team.senior.post("flags/1/settle", action="Phoned")
    assert (settled["grader"], settled["settled_by"], settled["late"]) == ("first", "senior", True)
    assert {one["eye"]: one["grade"] for one in settled["eyes"]} == {"R": "no_refer", "L": "refer"}
    text = " ".join(re.sub("<.*?>", " ", team.senior.page("/studies/1")).split())
    for words in (
        "Flagged by first",
        "Left eye Refer Large cup Its photograph is now filed as the right eye",
        "Settled by senior",
    ):
        assert words in text
    printed = words_in(pdf_of(team.senior.api("GET", "studies/1/report.pdf")))
    assert "Flagged by first: Left eye: refer; Large cup" in printed
    assert "Flag settled by senior: Phoned" in printed


@pytest.mark.parametrize("cut_short_by", ["a swap", "a late photograph"])
def test_an_arbitrator_is_not_offered_the_next_round_blind(clinic, team, cut_short_by):
    clinic.user("senior", name="spare")
    add_study(clinic)
    grade(team.first, "refer")
    grade(team.second)
    review = take(team.senior)
    if cut_short_by == "a swap":
        assert post(team.senior, review, "eyes", changes=SWAP).status_code == 204
    else:
        add_late_photograph(clinic, 1)
    assert take(team.senior) is None
    grade(team.first, "refer")
    grade(team.second)
    assert take(team.senior)["stage"] == "arbitration"


@embedded
def test_outlines_that_an_arbitrator_sets_aside_are_shown_but_neither_count_nor_teach(clinic, team, review):
    post(team.first, review, "impression", eyes=eyes("refer"))
    post(team.first, review, "corrections", photograph_id=1, outlines={"disc": circle(50), "cup": circle(40)})
    grade(team.first, "refer")
    grade(team.second)
    post(team.senior, take(team.senior), "corrections", photograph_id=1)
    grade(team.senior)

    other = clinic.user("senior", name="other")
    assert "first redrew the outlines. That gives vCDR 0.80" in " ".join(other.page("/studies/1").split())
    figures = other.get("studies/1")["result"]["eyes"]["R"]["assessment"]
    assert figures["profile"]["vcdr"] == pytest.approx(0.4)
    with clinic.database.read() as db:
        assert corrected_photographs(db, other.user) == []
