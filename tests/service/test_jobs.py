"""Never lost, never scored twice. A crash here is a claim whose lease runs out."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rimscreen.audit.tables import Event
from rimscreen.core import jobs
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.intake.actions import BULK_AFTER
from rimscreen.pathway import analyses, analysis_jobs
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Photograph, Round
from rimscreen.reports.tables import ExportJob
from rimscreen.serving.parts import sweep
from rimscreen_models.pictures import decode
from rimscreen_workers.analyse import SIZES, Worker
from tests.service.clinic import Clinic
from tests.service.photographs import fundus
from tests.service.servers import free_port


def photographs(count):
    return {f"{number}.jpg": fundus(number=number) for number in range(count)}


def claim(clinic, at_most=4):
    with clinic.database.write() as db:
        return analysis_jobs.claim(db, at_most)


def let_leases_run_out(clinic):
    clinic.set(AnalysisJob, leased_until=now() - timedelta(seconds=1))
    sweep(clinic.programme)


def with_other_settings(clinic, settings, **changes):
    return Clinic(Programme(Settings(**settings | changes)), clinic.analyser)


@pytest.fixture
def store_down(clinic, settings):
    return with_other_settings(clinic, settings, s3_url=f"http://key:secret@127.0.0.1:{free_port()}/bucket")


def test_a_lease_in_force_is_left_alone(clinic, admin):
    admin.upload(photographs(1))
    (claimed,) = claim(clinic)
    clinic.set(AnalysisJob, leased_until=now() - timedelta(seconds=1))
    with clinic.database.write() as db:
        jobs.renew(db, claimed.token)
    sweep(clinic.programme)
    assert claim(clinic) == []


def test_a_worker_that_wakes_after_its_lease_has_gone_changes_nothing(clinic, admin):
    admin.upload(photographs(1))
    (late,) = claim(clinic)
    let_leases_run_out(clinic)
    (current,) = claim(clinic)
    reading = clinic.analyser.read(decode(fundus()))

    analyses.save_readings(clinic.programme, {late: reading})
    with clinic.database.write() as db:
        analyses.save_refusal(db, late, "Too late.")
    jobs.give_back(clinic.database, late.token)
    assert not clinic.rows(Analysis)
    assert [line.status for line in clinic.rows(Line)] == ["accepted"]

    for _ in range(2):
        analyses.save_readings(clinic.programme, {current: reading})
    assert len(clinic.rows(Analysis)) == len(clinic.rows(Event, kind="photograph_analysed")) == 1


def test_only_a_file_that_crashes_three_times_alone_is_set_aside(clinic, admin):
    batch_id = admin.upload(photographs(3))
    assert len(claim(clinic)) == 3
    for _ in range(3):
        let_leases_run_out(clinic)
        assert [claimed.job_id for claimed in claim(clinic)] == [1]
    let_leases_run_out(clinic)
    clinic.analyse()

    results = [line["photograph"] for line in admin.receipt(batch_id).values()]
    assert [result["status"] for result in results] == ["failed", "scored", "scored"]
    assert "three times" in results[0]["reason"]
    assert admin.get(f"studies/{results[0]['study_id']}")["state"] == "ready"
    assert admin.get(f"batches/{batch_id}")["pending"] == 0


def test_a_lost_object_fails_its_own_job_and_says_why(clinic, admin):
    batch_id = admin.upload(photographs(1))
    clinic.set(Photograph, sha256="0" * 64)
    admin.upload({"next.jpg": fundus("R")})
    clinic.analyse()

    assert "not in the object store" in admin.receipt(batch_id)["0.jpg"]["photograph"]["reason"]
    assert [job.state for job in clinic.rows(AnalysisJob)] == ["failed", "done"]


def test_an_outage_uses_up_no_attempts(clinic, admin, store_down):
    admin.upload(photographs(1))
    claim(clinic)
    let_leases_run_out(clinic)
    for _ in range(5):
        Worker(store_down.programme, clinic.analyser, SIZES["cpu"]).work()
    assert [(job.state, job.attempts_alone) for job in clinic.rows(AnalysisJob)] == [("waiting", 0)]

    clinic.analyse()
    assert len(clinic.rows(Analysis)) == 1


def test_an_upload_that_cannot_be_stored_says_so(clinic, store_down):
    uploader = store_down.user("uploader")
    answer = uploader.send(uploader.open_batch(), "a.jpg", fundus())
    assert (answer.status_code, "object store" in answer.json["message"]) == (503, True)
    assert not clinic.rows(Line)


def test_uploads_and_the_sweeper_work_with_the_broker_down(clinic, settings):
    broker_down = with_other_settings(clinic, settings, broker_url=f"redis://127.0.0.1:{free_port()}")
    broker_down.user("uploader").upload(photographs(1))
    claim(clinic)
    let_leases_run_out(broker_down)
    assert [job.state for job in clinic.rows(AnalysisJob)] == ["waiting"]


def test_a_single_upload_goes_ahead_of_a_bulk_batch(clinic, admin):
    admin.upload({f"{number}.jpg": b"%d" % number for number in range(BULK_AFTER + 5)})
    claim(clinic, BULK_AFTER)
    admin.upload({"clinic.jpg": fundus()})
    assert claim(clinic, 1)[0].job_id == BULK_AFTER + 6


def test_workers_and_sweepers_side_by_side_analyse_each_photograph_once(clinic, admin):
    admin.upload(photographs(10), patient_id="007", visit_date="2024-03-01")
    tasks = [clinic.analyse] * 3 + [lambda: sweep(clinic.programme)] * 2
    with ThreadPoolExecutor(len(tasks)) as pool:
        list(pool.map(lambda task: task(), tasks))

    assert len(clinic.rows(Analysis)) == len(clinic.rows(Event, kind="photograph_analysed")) == 10
    assert not clinic.rows(AnalysisJob, suspect=True)
    assert [len(one.placement_ids) for one in clinic.rows(Round)] == [10]


def test_a_second_job_for_the_same_model_adds_no_analysis_and_no_round(clinic, admin):
    admin.upload(photographs(1))
    clinic.analyse()
    with clinic.database.write() as db:
        db.add(AnalysisJob(photograph_id=1, bulk=True))
    clinic.analyse()
    assert [job.state for job in clinic.rows(AnalysisJob)] == ["done", "done"]
    assert len(clinic.rows(Analysis)) == len(clinic.rows(Round)) == 1


@pytest.fixture
def woken(clinic, monkeypatch):
    """For each message to the workers, its kind and the jobs that a worker would then have seen."""
    messages = []
    monkeypatch.setattr(
        clinic.database, "wake", lambda kind: messages.append((kind, len(clinic.rows(jobs.Job))))
    )
    return messages


def test_workers_are_woken_once_and_only_after_the_commit(clinic, woken):
    with pytest.raises(ZeroDivisionError), clinic.database.write() as db:
        db.add(ExportJob())
        raise ZeroDivisionError
    with clinic.database.write() as db:
        db.add_all([ExportJob(), ExportJob()])
        db.flush()
        assert woken == []
    assert woken == [("export", 2)]


def test_whatever_queues_a_job_wakes_the_workers(clinic, admin, woken):
    batch_id = admin.upload(photographs(1))
    assert woken == [("analyse", 1)]
    for path in (f"batches/{batch_id}/retry", "jobs/retry"):
        clinic.set(AnalysisJob, state="failed")
        woken.clear()
        admin.post(path)
        assert woken == [("analyse", 1)]


def test_a_job_that_backs_off_waits_longer_each_time_and_uses_up_no_attempts(clinic):
    with clinic.database.write() as db:
        db.add(ExportJob(suspect=True))
    waits = []
    for _ in range(5):
        with clinic.database.write() as db:
            (job,) = jobs.hold(db, ExportJob, *jobs.claim(db, ExportJob, 1))
            jobs.back_off(job, "It does not answer.", longest=timedelta(minutes=10))
            waits.append(round((job.not_before - now()).total_seconds()))
            job.back_offs += 2
        with clinic.database.write() as db:
            assert jobs.claim(db, ExportJob, 1) == []
        clinic.set(ExportJob, not_before=now())
    assert (waits, job.attempts_alone) == ([2, 16, 128, 600, 600], 0)


def test_a_job_for_spare_time_waits_for_all_others(clinic, admin, monkeypatch):
    monkeypatch.setattr(ExportJob, "in_spare_time", True)
    admin.upload(photographs(1))
    with clinic.database.write() as db:
        db.add(ExportJob())
        assert jobs.claim(db, ExportJob, 1) == []
        assert len(analysis_jobs.claim(db, 2)) == len(jobs.claim(db, ExportJob, 2)) == 1


def test_a_kind_of_job_is_not_counted_or_retried_as_another(clinic, admin):
    with clinic.database.write() as db:
        db.add_all([ExportJob(state=state) for state in ("waiting", "running", "failed")])
    queue = admin.get("workers")["queue"]
    assert (queue["clinic"]["waiting"], queue["running"], queue["failed"]) == (0, 0, 0)
    assert admin.post("jobs/retry") == {"jobs": 0}
