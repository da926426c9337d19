"""Only a person or new photographs take a referral or a recall off its list."""

import json
from datetime import timedelta

from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.follow_up.steps import step_facts
from rimscreen.grading import closing
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade, set_rules, take
from tests.service.test_failsafe import DAY, listed, step, visit
from tests.service.test_results import exported
from tests.service.test_study_report import printed


def followed_up(manager):
    return {
        name: ids
        for name, ids in listed(manager).items()
        if name not in ("grading", "flags", "urgent", "one-eye")
    }


def days_ago(days):
    return str(now().date() - timedelta(days=days))


def test_a_look_back_changes_no_list_report_or_export(clinic, senior, manager):
    visit(clinic, senior, "refer", patient="urgent", urgent=True)
    for patient in ("recalled", "booked", "instead", "twice"):
        visit(clinic, senior, "ungradable", patient=patient)
    visit(clinic, senior, "ungradable", days=90, patient="twice")
    visit(clinic, senior, "no_refer", patient="well")
    step(manager, 3, "recall", "booked", day=days_ago(0))
    step(manager, 4, "referral", "sent")
    lists = {"urgent-referrals": [1], "referrals": [6], "sent": [4], "recalls": [2], "booked": [3]}

    def state():
        return followed_up(manager), manager.get("reports/programme")["outcomes"], len(exported(manager))

    before, other = state(), clinic.user("grader")
    assert before[0] == lists
    manager.post("look-backs", grader=senior.user.name)
    assert (state(), len(listed(manager)["grading"])) == (before, 7)

    while take(other):
        grade(other)
    assert (followed_up(manager), len(listed(manager)["flags"])) == (lists, 3)
    assert "passed" in manager.get("failsafe/recalls")["rows"][0]["detail"]
    assert "No referral" not in printed(manager, 4) + manager.page("/studies/4")


def test_a_withdrawn_referral_is_listed_until_the_eye_clinic_is_told(clinic, senior, manager):
    for patient in ("sent", "unsent"):
        visit(clinic, senior, "refer", patient=patient)
    step(manager, 1, "referral", "sent", destination="St <b>Lucy</b>'s", day=days_ago(45))
    page = manager.page("/failsafe/sent")
    assert ("45 days" in page or "44 days" in page) and "to St &lt;b&gt;Lucy" in page
    for study_id in (1, 2):
        senior.post(f"studies/{study_id}/amendments", eyes=eyes(), reason="An artefact")

    assert (listed(manager), manager.get("studies/1")["referral"]) == ({"withdrawn": [1]}, None)
    assert "Mark as told" in manager.page("/failsafe/withdrawn")
    assert [step(manager, study_id, "referral", "told") for study_id in (2, 1, 1)] == [409, 204, 409]
    assert listed(manager) == {}


def test_a_senior_refers_for_another_disease_from_a_flag(clinic, senior, manager):
    visit(clinic, senior, "no_refer", urgent=True, note="A melanoma")
    assert "No referral" not in printed(manager)

    senior.submit("/flags/1/settle", action="Phoned", refer="routine")

    study = manager.get("studies/1")
    assert (study["outcome"], study["referral"]["reason"]) == ("refer", "other_disease")
    assert listed(manager) == {"urgent-referrals": [1]}
    assert "Other disease: refer. Urgent" in printed(manager) and "A melanoma" in printed(manager)

    add_late_photograph(clinic, 1)
    grade(senior)
    senior.post("studies/1/amendments", eyes=eyes("ungradable"), reason="Hazy")
    assert listed(manager) == {"urgent-referrals": [1]}
    senior.post("studies/1/amendments", eyes=eyes(), other_disease=False, reason="A naevus")
    assert listed(manager) == {}


@embedded
def test_a_referral_from_a_flag_outlasts_the_round_that_was_open(clinic, manager):
    team = Team(clinic)
    add_study(clinic, "high", patient="A", visit_date=DAY)
    grade(team.first, note="A tear")
    team.senior.post("flags/1/settle", action="Sent at once", refer="urgent")
    assert listed(manager) == {"urgent-referrals": [1], "grading": [1]}
    grade(team.second)
    assert (listed(manager), manager.get("studies/1")["outcome"]) == ({"urgent-referrals": [1]}, "refer")


@embedded
def test_a_referral_that_becomes_urgent_must_be_sent_again_unless_it_was_attended(clinic, senior, manager):
    for patient in ("sent", "attended", "unsent"):
        visit(clinic, senior, "refer", patient=patient)
    step(manager, 1, "referral", "sent", destination="St Anne's")
    step(manager, 2, "referral", "attended")
    seen = json.dumps(step_facts("unsent", "referral", None, "glaucoma", "routine"))
    other = clinic.user("grader")
    manager.post("look-backs", grader=senior.user.name)
    for _ in range(3):
        grade(other, "refer", urgent=True)

    assert followed_up(manager) == {"urgent-referrals": [3, 1]}
    assert "Sent before" in manager.page("/failsafe/urgent-referrals")
    assert "It has become urgent" in manager.page("/studies/1")
    assert [one["urgent"] for one in manager.get("studies/2/letters")["letters"]] == [False]
    assert "an urgent referral" in manager.submit("/studies/3/referral", step="sent", seen=seen).text
    assert (step(manager, 1, "referral", "sent"), step(manager, 2, "referral", "reopened")) == (204, 204)
    senior.post("flags/1/settle", action="Phoned")
    assert followed_up(manager) == {"urgent-referrals": [2, 3], "sent": [1]}


def test_a_patient_who_is_referred_instead_of_recalled_is_printed_as_referred(clinic, senior, manager):
    visit(clinic, senior, "ungradable")
    step(manager, 1, "referral", "sent", destination="The eye clinic")
    assert all(words in printed(manager) for words in ("Referred: no gradable", "Referred to The eye clinic"))
    visit(clinic, senior, "no_refer", days=200)
    assert "No referral" not in printed(manager, 2) + manager.page("/patients/1")
    assert "1 Mar 2024 still stands" in printed(manager, 2)


def test_attendance_follows_sending_and_a_mistaken_one_goes_back_to_sent(clinic, senior, manager):
    visit(clinic, senior, "refer")
    step(manager, 1, "referral", "sent", day=days_ago(5))
    sent = manager.get("failsafe/sent")
    assert step(manager, 1, "referral", "attended", day=days_ago(6)) == 400
    assert [step(manager, 1, "referral", name) for name in ("attended", "reopened")] == [204, 204]
    assert manager.get("failsafe/sent") == sent
    step(manager, 1, "referral", "reopened")
    assert listed(manager) == {"referrals": [1]}


def test_single_grading_finishes_what_double_grading_began(clinic, admin, manager, monkeypatch):
    monkeypatch.setattr(closing, "STUDIES_A_TURN", 1)
    grader = clinic.user("grader")
    for verdict in ("refer", "ungradable"):
        add_study(clinic)
        grade(grader, verdict)
    admin.post("protocol", name="single")
    closing.sweep(clinic.database)
    assert followed_up(manager) == {"referrals": [1], "recalls": [2], "unidentified": [1, 2, 3, 4]}
    assert all(study["final"] for study in manager.get("studies")["studies"])


@embedded
def test_single_grading_also_finishes_the_sample_of_triage(clinic, manager):
    grader = clinic.user("grader")
    set_rules(clinic, name="triage", sample_rate=1)
    add_study(clinic)
    set_rules(clinic, name="single")
    grade(grader)
    assert manager.get("studies/1")["final"]


@embedded
def test_under_single_grading_a_senior_arbitrates_though_they_graded(clinic, admin, manager):
    add_study(clinic, patient="A", visit_date=DAY)
    grade(clinic.user("grader"), "refer")
    other = clinic.user("senior")
    grade(admin)
    with clinic.database.write() as db:
        db.get_one(User, other.user.id).active = False
    assert "stranded" in listed(manager)
    admin.post("protocol", name="single")
    assert grade(admin, "refer")["stage"] == "arbitration"
    assert listed(manager) == {"referrals": [1]}


def test_a_look_back_needs_another_grader_at_each_of_its_sites(clinic, admin, manager):
    only = clinic.user("grader")
    clinic.user("grader", "north")
    add_study(clinic)
    set_rules(clinic, name="single")
    grade(only)
    answer = manager.api("POST", "look-backs", json={"grader": only.user.name})
    assert (answer.status_code, "at main" in answer.json["message"]) == (409, True)


def test_a_sent_referral_goes_with_its_patient_through_a_merge_and_back(clinic, senior, manager):
    visit(clinic, senior, "refer", patient="7")
    visit(clinic, senior, "no_refer", patient="007")
    step(manager, 1, "referral", "sent")
    change = manager.post("patients/1/merge", into_patient_id="007")
    assert followed_up(manager) == {"sent": [2]}
    manager.post(f"changes/{change['id']}/undo")
    assert followed_up(manager) == {"sent": [1]}


def test_a_referral_sent_for_the_wrong_patient_is_owed_to_the_right_one(clinic, senior, manager):
    add_study(clinic, left=None, patient="wrong", visit_date=DAY)
    grade(senior, "refer", None, urgent=True)
    step(manager, 1, "referral", "sent")
    manager.post("photographs/1/move", patient_id="right", visit_date=str(DAY))
    assert followed_up(manager) == {"urgent-referrals": [2], "withdrawn": [1]}
    assert "wrong" in manager.page("/failsafe/withdrawn")
    assert step(manager, 1, "referral", "told") == 204


@embedded
def test_a_recall_comes_back_if_the_later_visit_was_someone_elses(clinic, senior, manager):
    visit(clinic, senior, "ungradable")
    add_study(clinic, left=None, patient="P1", visit_date=DAY + timedelta(days=100))
    assert "recalls" not in listed(manager)
    manager.post("photographs/3/move", patient_id="P2", visit_date=str(DAY))
    assert listed(manager)["recalls"] == [1]
