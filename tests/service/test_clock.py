"""The clock ran a year fast, and has been put right."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from rimscreen.accounts.logins import ATTEMPTS_PER_NAME
from rimscreen.core import database
from rimscreen.operations.heartbeats import Heartbeat
from rimscreen.pathway import analysis_jobs
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.grading import Grading
from rimscreen.serving.parts import sweep
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, grade, post, take
from tests.service.photographs import fundus

YEAR = timedelta(days=365)


@contextmanager
def clock(ahead):
    class Wrong(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + ahead

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "datetime", Wrong)
        yield


def test_a_dead_workers_job_is_freed_and_the_worker_is_silent(clinic, admin):
    with clock(YEAR):
        admin.upload({"a.jpg": fundus()})
        with clinic.database.write() as db:
            analysis_jobs.claim(db, 1)
            Heartbeat(clinic.programme, "key", 1).beat(db)
    sweep(clinic.programme)
    assert [job.state for job in clinic.rows(AnalysisJob)] == ["running"]  # its worker may be alive

    with clock(timedelta(minutes=1)):
        sweep(clinic.programme)
        assert [job.state for job in clinic.rows(AnalysisJob)] == ["waiting"]
        assert [worker["live"] for worker in admin.get("workers")["workers"]] == [False]
    with clock(timedelta(hours=3)):
        sweep(clinic.programme)
        assert admin.get("studies/1")["state"] == "ready"


def test_a_leased_or_skipped_study_is_offered_again_and_falls_due_in_its_time(clinic):
    team = Team(clinic)
    with clock(YEAR):
        study_id = add_study(clinic)
        assert post(team.first, take(team.first), "skip").status_code < 300
        take(team.second)
    add_study(clinic)
    sweep(clinic.programme)

    wrong, right = clinic.rows(Grading)
    assert abs(wrong.due_at - right.due_at) + abs(wrong.turn_at - right.turn_at) < timedelta(minutes=4)
    clinic.set(Grading, urgent=Grading.id == wrong.id)
    with clock(timedelta(hours=2)):
        assert take(team.first)["study_id"] == study_id


@pytest.mark.parametrize(("step", "list_name"), [(None, "referrals"), ("sent", "sent")])
def test_a_referral_becomes_overdue_in_its_time(clinic, step, list_name):
    team, manager = Team(clinic), clinic.user("manager")
    with clock(YEAR):
        study_id = add_study(clinic)
        for grader in (team.first, team.second):
            grade(grader, right="refer")
        if step:
            manager.post(f"studies/{study_id}/referral", step=step)
    sweep(clinic.programme)

    assert [row["overdue"] for row in manager.get(f"failsafe/{list_name}")["rows"]] == [False]
    with clock(timedelta(days=93)):
        assert [row["overdue"] for row in manager.get(f"failsafe/{list_name}")["rows"]] == [True]


def test_a_login_ends_and_a_locked_out_name_is_let_in(clinic):
    with clock(YEAR):
        grader = clinic.user("grader")
        for _ in range(ATTEMPTS_PER_NAME):
            clinic.visitor().submit("/login", name="someone", password="a wrong one")
    assert "Too many" in clinic.visitor().submit("/login", name="someone", password="a wrong one").text
    sweep(clinic.programme)

    assert grader.browser.get("/account").status_code == 200
    with clock(timedelta(hours=13)):
        assert grader.browser.get("/account").status_code == 302
        assert (
            "Too many" not in clinic.visitor().submit("/login", name="someone", password="a wrong one").text
        )


@embedded
def test_a_clock_that_was_reset_to_the_past_moves_no_deadline(clinic, admin):
    add_study(clinic)
    (before,) = clinic.rows(Grading)
    with clock(-30 * YEAR):
        sweep(clinic.programme)
    assert clinic.rows(Grading)[0].due_at == before.due_at
