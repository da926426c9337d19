"""When each patient is due again, and who is deliberately not."""

from datetime import date, timedelta

import sqlalchemy as sa

from rimscreen.accounts.actions import add_site
from rimscreen.core import schema, zone
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records import routine
from rimscreen.records.letters import heed
from rimscreen.records.register import study_for
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import RecallNote
from rimscreen.records.tables.studies import Study
from tests.service.clinic import Clinic, embedded
from tests.service.grading import Team, add_photographs, add_study, eyes, grade, post, take
from tests.service.reporting import rows_in
from tests.service.test_letters import amend, describe, screened, story
from tests.service.test_released import load_dump, unpack


def due(person):
    return {row["patient_id"]: (row["due_on"], row["why"]) for row in person.get("due?by=2999-01-01")["rows"]}


def standing(person, number):
    return person.get(f"patients/{number}/recall")["standing"]


def test_each_result_sets_a_date_and_the_latest_visit_in_the_register_decides(clinic, admin, manager, senior):
    screened(clinic, senior, "A", day=date(2024, 2, 29))
    screened(clinic, senior, "B", review_months=6)
    admin.post("due/interval", months=36)
    screened(clinic, senior, "C", day=zone.today())
    describe(clinic, "B", name="=1+1", address="1 Lane\nTown")
    assert due(manager)["A"] == ("2026-02-28", "routine") and due(manager)["B"] == (
        "2024-09-01",
        "early_review",
    )
    first = manager.get("due?limit=1")
    assert (first["count"], first["overdue"], first["rows"][0]["patient_id"]) == (2, 2, "B")
    assert [row["patient_id"] for row in manager.get(f"due?after={first['next']}")["rows"]] == ["A"]
    sheet = rows_in(manager.api("GET", "due.csv"))
    assert len(sheet) == 3 and "1 Lane\nTown" in sheet[1] and "=1+1" not in sheet[1]
    admin.post("due/interval", months=12, for_all=True)
    assert [day for day, _ in due(manager).values()][:2] == ["2024-09-01", "2025-02-28"]

    with clinic.database.write() as db:
        north = add_site(db, "command_line", "north", "main")
        add_photographs(
            db, study_for(db, north.id, db.get_one(Patient, 1), date(2025, 5, 1)), R="low", L="low"
        )
    assert "A" not in due(manager) and standing(manager, 1) == "being_screened"
    grade(admin)
    assert "A" not in due(manager) and due(clinic.user("manager", "north")) == {
        "A": ("2026-05-01", "routine")
    }
    for number in (7, 8):  # they were someone else's
        admin.post(f"photographs/{number}/move", patient_id="D", visit_date="2025-05-01")
    assert due(manager)["A"][0] == "2025-02-28"


@embedded
def test_either_graders_early_review_counts_until_a_senior_ends_it(clinic, manager):
    team, study_id = Team(clinic), add_study(clinic, "high", patient="A", visit_date=date(2024, 1, 31))
    review = take(team.first)
    assert post(team.first, review, "grade", eyes=eyes(), review_months=0).status_code == 422
    for months, status in [(3, 200), (3, 200), (6, 409)]:
        assert post(team.first, review, "grade", eyes=eyes(), review_months=months).status_code == status
    grade(team.second)
    assert due(manager) == {"A": ("2024-04-30", "early_review")}
    amend(team.senior, study_id, "no_refer")
    assert story(clinic, study_id) == [("early_review", "owed")]
    amend(team.senior, study_id, "no_refer", review_months=None)
    assert due(manager) == {"A": ("2026-01-31", "routine")} and story(clinic, study_id) == [
        ("no_refer", "owed")
    ]


def test_a_referral_that_ends_leaves_nobody_in_limbo(clinic, manager, senior):
    for name in "ABCD":
        screened(clinic, senior, name, "refer")
    assert due(manager) == {} and standing(manager, 1) == "referred"
    attended = {"step": "attended", "day": "2024-06-01"}
    manager.post("studies/1/referral", step="closed", reason="no_show")
    manager.post("studies/2/referral", **attended, right="normal", left="normal")
    manager.post("studies/3/referral", **attended, right="glaucoma", left="normal")
    manager.post("studies/4/referral", step="closed", reason="died")
    assert due(manager) == {"A": ("2025-03-01", "after_referral"), "B": ("2026-06-01", "after_eye_clinic")}
    assert [standing(manager, number) for number in (3, 4)] == ["under_care", "died"]
    manager.post("patients/3/recall", circumstance="discharged")
    manager.post("studies/4/referral", step="reopened")
    assert [standing(manager, number) for number in (3, 4)] == ["due", "referred"]


def test_a_note_takes_someone_out_until_it_ends_or_is_undone_and_follows_a_merge(
    clinic, admin, manager, senior
):
    for name in "ABC":
        screened(clinic, senior, name, day=date(2024, 1, ord(name) - 64))
    for _ in range(2):
        manager.submit("/patients/1/recall", circumstance="did_not_attend")
    assert manager.get("due")["rows"][0]["missed"] == 1 and "Missed 1 appointment" in manager.page("/due")
    tomorrow = str(zone.today() + timedelta(days=1))
    for bad in ({"day": tomorrow}, {"day": "2023-12-31"}, {"until": tomorrow}):
        assert (
            manager.api("POST", "patients/1/recall", json={"circumstance": "died"} | bad).status_code == 400
        )

    for circumstance in ("did_not_attend", "opted_out", "moved_away", "under_care", "died"):
        until = tomorrow if circumstance == "did_not_attend" else None
        note = manager.post("patients/1/recall", circumstance=circumstance, until=until, note="Phoned")
        assert (standing(manager, 1), list(due(manager))) == (circumstance, ["B", "C"])
        manager.post(f"patients/1/recall/{note['id']}/undo")
    manager.post("patients/1/recall", circumstance="opted_out", day="2024-02-01", until="2024-03-01")
    assert list(due(manager)) == ["A", "B", "C"]

    manager.post("patients/1/recall", circumstance="moved_away", day="2024-06-01")
    manager.post("patients/1/merge", into_patient_id="B")
    manager.post("patients/2/merge", into_patient_id="C")
    assert due(manager) == {} and standing(manager, 3) == "moved_away"
    for change in (2, 1):
        manager.post(f"changes/{change}/undo")
    assert list(due(manager)) == ["B", "C"]
    screened(clinic, senior, "A", day=date(2025, 1, 1))  # they have come back
    assert list(due(manager)) == ["B", "C", "A"]

    manager.post("patients/2/recall", circumstance="died", day="2024-06-01")
    screened(clinic, senior, "B", day=date(2025, 1, 1))
    assert "B" not in due(manager) and "recorded as having died" in manager.page("/failsafe/letters")
    admin.post("patients/1/erase", patient_id="A")
    assert list(due(manager)) == ["C"] and clinic.rows(RecallNote, patient_id=1) == []


def test_old_results_become_due_and_only_unfinished_ones_are_owed_a_letter(settings, tmp_path):
    programme = Programme(Settings(**settings))
    if url := settings.get("database_url"):
        load_dump(unpack("postgresql", tmp_path / "dump"), programme, url)
    else:
        unpack("folder", settings["data"])
    with schema.changing(programme.database) as connection:
        schema.upgrade(connection, "0017")
        connection.execute(sa.text("UPDATE decisions SET created_at = '2020-01-01 00:00:00.000000'"))
        connection.execute(sa.text("UPDATE follow_up_steps SET reason = 'died' WHERE step = 'closed'"))
    schema.migrate(programme.database)
    clinic = Clinic(programme, None)
    admin = clinic.user("admin", name="new-admin")

    decided = [one for one in clinic.rows(Study, state="ready") if one.outcome and one.patient_id]
    unfinished = {one.study_id for one in clinic.rows(FollowUp, state="open")} & {one.id for one in decided}
    letters = {one.study_id: one.state for one in clinic.rows(Letter)}
    assert letters.keys() >= {one.id for one in decided} > unfinished > set()
    assert {one.id for one in decided if letters[one.id] == "owed"} == unfinished
    assert {"due", "referred", "died"} <= {standing(admin, one.patient_id) for one in decided}
    with clinic.database.write() as db:  # the migration and the product agree
        for one in decided:
            referral = db.scalar(
                sa.select(FollowUp).filter_by(study_id=one.id, ended_at=None, track="referral")
            )
            routine.set_due(db, study := db.get_one(Study, one.id), None, referral)
            assert study.due_on == one.due_on
        heed(db, *letters)
    assert {one.study_id: one.state for one in clinic.rows(Letter)} == letters
    programme.database.engine.dispose()
