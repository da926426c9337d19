"""A move, a merge or an undo leaves each referral and flag with the person whom it is for."""

from datetime import timedelta

import pytest

from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.erasing import tables_with
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade, post, take
from tests.service.photographs import fundus
from tests.service.test_failsafe import DAY, listed, step, visit
from tests.service.test_referrals import followed_up


def move(manager, photograph_id, patient):
    return manager.post(f"photographs/{photograph_id}/move", patient_id=patient, visit_date=str(DAY))


def merge(manager, number, patient):
    return manager.post(f"patients/{number}/merge", into_patient_id=patient)


def undo(manager, change):
    manager.post(f"changes/{change['id']}/undo")


def referral(manager, study_id):
    found = manager.get(f"studies/{study_id}")["referral"]
    return found and (found["reason"], found["state"])


def flagged(manager):
    """The patients whose studies have a flag that waits."""
    rows = [row for name in ("urgent", "flags") for row in manager.get(f"failsafe/{name}")["rows"]]
    return sorted(row["patient_id"] for row in rows)


@embedded
@pytest.mark.parametrize("change", ["move", "merge"])
def test_photographs_that_pass_through_a_referred_study_take_no_referral_home(
    clinic, senior, manager, change
):
    visit(clinic, senior, "no_refer", patient="well")
    visit(clinic, senior, "refer", patient="ill")
    undo(manager, move(manager, 1, "ill") if change == "move" else merge(manager, 1, "ill"))
    assert (referral(manager, 1), referral(manager, 2)) == (None, ("glaucoma", "open"))


@embedded
def test_two_referred_patients_are_both_referred_once_their_merge_is_undone(clinic, senior, manager):
    visit(clinic, senior, "refer", patient="P1")
    visit(clinic, senior, "refer", patient="P2")
    undo(manager, merge(manager, 1, "P2"))
    assert sorted(followed_up(manager)["referrals"]) == [1, 2]


@pytest.mark.parametrize("merged", [1, 2])
@pytest.mark.parametrize("other", ["refer", "no_refer"])
def test_a_referral_for_ungradable_eyes_outlasts_a_merge_that_is_undone(
    clinic, senior, manager, merged, other
):
    visit(clinic, senior, "ungradable", patient="P1")
    visit(clinic, senior, other, patient="P2")
    step(manager, 1, "referral", "sent", destination="Eye Infirmary")
    before = manager.get("studies/1")["referral"]
    undo(manager, merge(manager, merged, f"P{3 - merged}"))
    assert manager.get("studies/1")["referral"] == before
    assert followed_up(manager) == {"sent": [1]} | ({"referrals": [2]} if other == "refer" else {})


@embedded
def test_a_merged_glaucoma_suspect_is_not_referred_as_merely_ungradable(clinic, senior, manager):
    visit(clinic, senior, "ungradable", patient="P1")
    visit(clinic, senior, "refer", patient="P2")
    step(manager, 1, "referral", "sent"), step(manager, 2, "referral", "sent")
    step(manager, 1, "referral", "reopened")
    merge(manager, 1, "P2")
    assert referral(manager, 2) == ("glaucoma", "open")


@embedded
def test_an_undo_leaves_a_referral_that_a_senior_has_made_since(clinic, senior, manager):
    visit(clinic, senior, "refer", patient="P1")
    visit(clinic, senior, "no_refer", patient="P2")
    change = move(manager, 1, "P2")
    grade(senior), grade(senior)
    senior.post("studies/2/amendments", eyes=eyes(), other_disease=True, reason="A naevus on the left")
    undo(manager, change)
    assert referral(manager, 2) == ("other_disease", "open")


@pytest.mark.parametrize("days", [0, 100])
@pytest.mark.parametrize("done", ["sent", "attended", "closed"])
def test_what_was_done_in_the_other_name_does_not_count_after_an_undo(clinic, senior, manager, days, done):
    visit(clinic, senior, "refer", patient="ill")
    visit(clinic, senior, "no_refer", days, patient="well")
    change = merge(manager, 1, "well")
    step(manager, 1 if days else 2, "referral", done, reason="declined")
    undo(manager, change)
    assert followed_up(manager)["referrals"] == [1]
    to_tell = [row["patient_id"] for row in manager.get("failsafe/withdrawn")["rows"]]
    assert to_tell == ([] if done == "closed" else ["well"])


@embedded
def test_a_referral_that_must_be_sent_again_was_still_sent_in_the_wrong_name(clinic, senior, manager):
    add_study(clinic, left=None, patient="wrong", visit_date=DAY)
    grade(senior, "refer", None, note="A naevus")
    step(manager, 1, "referral", "sent")
    senior.post("flags/1/settle", action="Referred", refer="routine")
    move(manager, 1, "right")
    assert followed_up(manager) == {"referrals": [2], "withdrawn": [1]}
    assert manager.get("studies/2")["referral"]["sent_on"] is None


@embedded
def test_a_recall_comes_back_when_the_merge_that_ended_it_is_undone(clinic, senior, manager):
    visit(clinic, senior, "ungradable", patient="P1")
    visit(clinic, senior, "no_refer", 100, patient="P2")
    change = merge(manager, 2, "P1")
    assert followed_up(manager) == {}
    undo(manager, change)
    assert followed_up(manager) == {"recalls": [1]}


@embedded
def test_a_visit_that_completed_the_other_patients_study_gets_its_own_day_back(clinic, admin, senior):
    visit(clinic, senior, "ungradable", patient="P1")
    visit(clinic, senior, "no_refer", -100, patient="P2")
    change, day = merge(admin, 2, "P1"), str(DAY + timedelta(days=10))
    admin.upload({"R.jpg": fundus("R")}, patient_id="P2", visit_date=day)
    clinic.analyse()
    assert len(admin.get("studies/1")["eyes"]["R"]) == 2
    undo(admin, change)
    theirs = admin.post("studies/search", patient="P2")["studies"]
    assert day in [study["visit_date"] for study in theirs]
    grade(senior, "ungradable"), grade(senior, "ungradable")
    assert listed(admin)["recalls"][0] == 1  # and is not referred as one who was photographed twice


def test_a_flag_that_waits_is_wherever_its_photographs_are(clinic, senior, manager):
    visit(clinic, senior, "no_refer", patient="ill", urgent=True, note="A detached retina")
    visit(clinic, senior, "no_refer", patient="well")
    change = merge(manager, 1, "well")
    assert flagged(manager) == ["well"]
    undo(manager, change)
    assert flagged(manager) == ["ill"]
    change = move(manager, 1, "other")
    assert flagged(manager) == ["ill", "other"]
    assert "A detached retina" in manager.page("/studies/3")
    undo(manager, change)
    assert flagged(manager) == ["ill"]
    move(manager, 1, "well"), move(manager, 2, "well")
    assert flagged(manager) == ["well"]


@embedded
@pytest.mark.parametrize("action", ["draft", "impression"])
def test_single_grading_drops_no_referral_that_a_second_reader_had_begun(clinic, admin, manager, action):
    team = Team(clinic)
    add_study(clinic, right="high", patient="P1", visit_date=DAY)
    grade(team.first)
    review = take(team.second)
    assert post(team.second, review, action, eyes=eyes("refer")).status_code < 300
    admin.post("protocol", name="single")
    assert flagged(manager) == ["P1"]
    assert "No referral" not in manager.page("/studies/1").split("</h1>")[0]


@embedded
def test_a_step_from_a_stale_page_is_refused(clinic, senior, manager):
    def refused(form, step):
        return "out of date" in form.send(step=step).text

    visit(clinic, senior, "refer")
    send = Form(manager, "/failsafe/referrals", "/studies/1/referral")
    senior.post("studies/1/amendments", eyes=eyes("ungradable"), reason="Too dark to tell")
    assert refused(send, "sent")  # which would now refer them instead of their recall
    assert followed_up(manager) == {"recalls": [1]}

    assert not refused(Form(manager, "/studies/1", "/studies/1/referral"), "sent")
    step(manager, 1, "referral", "attended")
    first, second = (Form(manager, "/studies/1", "/studies/1/referral") for _ in range(2))
    assert (refused(first, "reopened"), refused(second, "reopened")) == (False, True)
    assert followed_up(manager) == {"sent": [1]}

    attend = Form(manager, "/failsafe/sent", "/studies/1/referral")
    visit(clinic, senior, "no_refer", -100, patient="P2")
    merge(manager, 1, "P2")
    assert refused(attend, "attended")
    assert not refused(Form(manager, "/failsafe/sent", "/studies/1/referral"), "attended")
    assert followed_up(manager) == {}


@embedded
def test_a_later_visit_ends_a_recall_though_a_look_back_passed_its_study(clinic, senior, manager):
    visit(clinic, senior, "ungradable")
    other = clinic.user("grader")
    manager.post("look-backs", grader=senior.user.name)
    grade(other)
    assert followed_up(manager) == {"recalls": [1]}
    add_study(clinic, patient="P1", visit_date=DAY + timedelta(days=100))
    assert followed_up(manager) == {}


def test_a_missing_file_is_made_good_through_a_chain_of_merges(clinic, admin):
    rows = f"file,patient_id,visit_date,eye\nlost.jpg,A,{DAY},L\n"
    admin.upload({"manifest.csv": rows.encode()})
    admin.upload({"broken.jpg": b"no picture"}, patient_id="A", visit_date=str(DAY))
    for patient, days in (("A", -300), ("B", -200), ("C", -100)):
        add_study(clinic, patient=patient, visit_date=DAY + timedelta(days=days))
    assert "no-file" in listed(admin)
    merge(admin, 1, "B"), merge(admin, 2, "C")
    add_study(clinic, patient="C", visit_date=DAY + timedelta(days=1))
    assert not {"no-file", "refused"} & listed(admin).keys()


@embedded
def test_an_erased_patient_is_not_among_a_look_backs_changed_studies(clinic, admin, senior):
    visit(clinic, senior, "no_refer")
    other = clinic.user("grader")
    admin.post("look-backs", grader=senior.user.name)
    grade(other, "refer")
    assert len(admin.get("look-backs/1/changed")["studies"]) == 1
    admin.post("patients/1/erase", patient_id="P1")
    assert admin.get("look-backs/1/changed")["studies"] == []


def test_erasure_takes_the_rows_that_came_under_an_id_since_put_right(clinic, admin):
    rows = [f"{file},X7731,{DAY},Anna Quill" for file in ("a.jpg", "broken.jpg", "lost.jpg")]
    manifest = "\n".join(["file,patient_id,date,name", *rows, f"other.jpg,K1,{DAY},Jo Kim"])
    admin.upload({"manifest.csv": manifest, "a.jpg": fundus(), "broken.jpg": b"no picture"})
    admin.post("patients/1", identifier="Y7731")
    admin.post("patients/1/erase", patient_id="Y7731")
    assert tables_with(clinic, "quill", "x7731") == set()
    assert [row["patient_id"] for row in admin.get("failsafe/no-file")["rows"]] == ["K1"]


@embedded
def test_the_photograph_that_stands_for_an_eye_comes_first_on_its_page(clinic, admin):
    add_late_photograph(clinic, add_study(clinic), "high")
    assert "Right eye, 1 of 2, which stands for it" in admin.page("/studies/1")
