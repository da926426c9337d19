import os
import re
import shutil
import signal
import socket
import threading
from contextlib import suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from rimscreen.audit.tables import Event
from rimscreen.backups.backup import back_up
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.operations import readiness
from rimscreen.operations.heartbeats import Heartbeat
from rimscreen.operations.tables import WorkerPool
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.web import current
from rimscreen.web.app import create_app
from tests.service.clinic import embedded
from tests.service.family import family
from tests.service.photographs import fundus
from tests.service.servers import PATIENCE, eventually

TOKEN = "a-token-for-metrics"
at_scale = pytest.mark.parametrize("stack", ["scale"])


@pytest.fixture
def settings(settings):
    return settings | {"metrics_token": TOKEN}


@pytest.fixture(autouse=True)
def patient_probes(monkeypatch):
    monkeypatch.setattr(current, "SECONDS_FOR_A_PROBE", PATIENCE)


def scrape(app):
    answer = app.test_client().get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    assert answer.status_code == 200
    assert "Quill" not in answer.text
    return {
        " ".join([sample.name.removeprefix("rimscreen_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(answer.text)
        for sample in family.samples
    }


def out(clinic):
    answer = clinic.app.test_client().get("/readyz")
    return answer.status_code, {part for part, state in answer.json["parts"].items() if state != "ok"}


def set_job(clinic, job_id, **values):
    with clinic.database.write() as db:
        db.execute(sa.update(AnalysisJob).filter_by(id=job_id).values(values))


def beat(clinic, processes):
    with clinic.database.write() as db:
        Heartbeat(clinic.programme, f"pool-of-{processes}", processes).beat(db)


def upload(admin, count):
    admin.upload({f"Quill-{number}.jpg": fundus(number=number) for number in range(count)})


def test_it_is_ready_only_with_this_versions_schema(clinic):
    assert out(clinic) == (200, set())
    with clinic.database.write() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '0003'"))
    assert out(clinic) == (503, {"schema"})
    assert scrape(clinic.app) == {
        "up database": 1,
        "up schema": 0,
        "up objects": 1,
        "up model": 1,
        "up broker": 1,
    }


@embedded
def test_it_is_not_ready_without_its_folder_and_only_an_admin_learns_why(clinic, admin, settings):
    shutil.rmtree(settings["data"] / "objects")
    assert out(clinic) == (503, {"objects"})
    assert "RIMSCREEN" not in clinic.visitor().browser.get("/readyz").text
    assert "Cannot use the object store" in admin.page("/workers")


@at_scale
@pytest.mark.parametrize(
    ("name", "status", "parts"),
    [("postgres", 503, {"database", "schema"}), ("minio", 503, {"objects"}), ("redis", 200, {"broker"})],
)
def test_a_frozen_service_holds_up_no_probe(clinic, services, monkeypatch, name, status, parts):
    monkeypatch.setattr(current, "SECONDS_FOR_A_PROBE", 1)
    eventually(lambda: out(clinic) == (200, set()))
    frozen = family(getattr(services, name).process.pid)
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        eventually(lambda: out(clinic) == (status, parts))
        for _ in range(3):
            assert {scrape(clinic.app)[f"up {part}"] for part in parts} == {0}
        assert sum(isinstance(thread, readiness.Probe) for thread in threading.enumerate()) <= 5
        assert clinic.app.test_client().get("/healthz").status_code == 200
    finally:
        for pid in frozen:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
    eventually(lambda: out(clinic) == (200, set()))


@embedded
def test_metrics_need_their_own_token(clinic, admin):
    for header in ("", "Bearer", "Bearer é", f"Bearer {admin.token}"):
        assert admin.browser.get("/metrics", headers={"Authorization": header}).status_code == 401
    assert admin.api("GET", "workers", {"Authorization": f"Bearer {TOKEN}"}).status_code == 401
    clinic.programme.settings.metrics_token = None
    assert admin.browser.get("/metrics", headers={"Authorization": "Bearer None"}).status_code == 404


def test_every_web_process_gives_the_same_metrics(clinic, admin, tmp_path):
    upload(admin, 7)
    for job_id in range(3, 8):
        set_job(clinic, job_id, state="failed", cancelled=True)
    clinic.analyse()
    set_job(clinic, 3, state="waiting", created_at=now() - timedelta(hours=1))
    set_job(clinic, 4, state="waiting")
    set_job(clinic, 5, state="running")
    set_job(clinic, 6, cancelled=False)
    beat(clinic, 8)
    clinic.set(WorkerPool, seen_at=now() - timedelta(minutes=1))
    beat(clinic, 3)
    assert scrape(clinic.app)["last_backup_timestamp_seconds"] == 0
    back_up(clinic.programme, tmp_path / "backup")
    (backup,) = clinic.rows(Event, kind="backup_made")
    other = Programme(clinic.programme.settings)

    for figures in map(scrape, [clinic.app, create_app(other)]):
        assert 3600 <= figures.pop("oldest_job_age_seconds clinic") < 7200
        assert figures == {
            f"up {part}": 1 for part in ("database", "schema", "objects", "model", "broker")
        } | {
            "jobs_waiting clinic": 2,
            "jobs_waiting bulk": 0,
            "oldest_job_age_seconds bulk": 0,
            "jobs_running": 1,
            "jobs_failed": 1,
            "analyses_total": 2,
            "worker_processes cpu": 3,
            "worker_processes cuda": 0,
            "last_backup_timestamp_seconds": backup.created_at.timestamp(),
        }
    other.database.engine.dispose()


@embedded
def test_no_query_reads_a_whole_table_that_grows(clinic, admin):
    asked = []
    sa.event.listen(clinic.database.engine, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
    scrape(clinic.app)
    admin.page("/workers?after=9")
    with clinic.database.engine.connect() as db:
        steps = [
            step.detail
            for query, values in list(asked)
            if query.startswith("SELECT")
            for step in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}", values)
        ]
    assert not [
        step for step in steps if re.match(r"SCAN (jobs|events|photographs)|SEARCH jobs.*rowid<", step)
    ]


def test_an_admin_sees_failed_jobs_and_retries_them(clinic, admin):
    upload(admin, 4)
    clinic.set(AnalysisJob, state="failed", reason="<b>Broken")
    set_job(clinic, 4, cancelled=True)
    page = admin.page("/workers")
    assert (page.count("&lt;b&gt;Broken"), "Quill" in page, "No worker is running" in page) == (
        3,
        False,
        True,
    )
    first = admin.get("jobs/failed?limit=2")
    rest = admin.get(f"jobs/failed?limit=2&after={first['next']}")
    assert ([job["id"] for job in first["jobs"] + rest["jobs"]], rest["next"]) == ([3, 2, 1], None)
    assert clinic.user("manager").api("POST", "jobs/retry", json={}).status_code == 403

    assert "Queued 1 job again" in admin.submit("/workers/retry", job_id=2).text
    assert admin.api("POST", "jobs/retry", json={"job_id": 2}).status_code == 409
    assert admin.post("jobs/retry") == {"jobs": 2}

    clinic.analyse()
    assert sorted(analysis.photograph_id for analysis in clinic.rows(Analysis)) == [1, 2, 3]
    assert [event.details["jobs"] for event in clinic.rows(Event, kind="jobs_retried")] == [1, 2]
    assert admin.get("workers")["queue"]["failed"] == 0


def test_a_worker_is_seen_from_its_start_to_its_stop(installation, clinic, admin):
    def healthy():
        return installation.run("health", "--worker", check=False).returncode == 0

    beat(clinic, 1)
    clinic.set(WorkerPool, seen_at=now() - timedelta(hours=1))
    assert not healthy()
    assert "Silent" in admin.page("/workers")
    clinic.set(WorkerPool, seen_at=now() - timedelta(days=2))

    process = installation.start("worker", "--jobs", 1)
    upload(admin, 1)
    eventually(lambda: clinic.rows(Analysis))
    eventually(healthy)
    (worker,) = admin.get("workers")["workers"]
    facts = [worker[name] for name in ("host", "device", "model", "processes", "live")]
    assert facts == [socket.gethostname(), "cpu", clinic.programme.bundle.version, 1, True]

    process.terminate()
    process.wait()
    assert clinic.rows(WorkerPool) == []
