"""Redis, MinIO, PostgreSQL or the disk fails in the middle of a batch."""

import os
import signal
import threading
from contextlib import ExitStack

import pytest
import redis
import requests
import sqlalchemy as sa
from playwright.sync_api import expect
from sqlalchemy.exc import OperationalError

from rimscreen.core import database, jobs
from rimscreen.pathway import analysis_jobs
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Line
from rimscreen.serving.parts import sweep
from rimscreen.serving.sweeper import Sweeper
from rimscreen.web import current
from tests.service.clinic import embedded
from tests.service.family import children, family, part
from tests.service.faults import NAME, filled, kill_family, paused, small_disk
from tests.service.photographs import fundus
from tests.service.servers import Services, eventually

at_scale = pytest.mark.parametrize("stack", ["scale"])


def assert_cannot_upload(drill, batch_id, what):
    """From the API and the command line."""
    answer = drill.send(batch_id, fundus("R"))
    assert (answer.status_code, what in answer.json()["message"]) == (503, True)
    (drill.folder / f"{NAME}.jpg").write_bytes(fundus("R"))
    drill.installation.environment["RETRIES"] = "1"
    done = drill.installation.run("upload", f"{NAME}.jpg", check=False)
    assert (done.returncode, what in done.stderr.splitlines()[-1]) == (1, True)


def assert_no_attempt_was_used(clinic):
    assert {job.attempts_alone for job in clinic.rows(AnalysisJob)} == {0}


@at_scale
def test_redis_is_killed_flushed_and_frozen(drill, installation, services):
    installation.serve()

    def flushed():
        redis.Redis("127.0.0.1", services.redis_port).flushall()
        return ExitStack()

    faults = (
        lambda: services.redis.stopped(signal.SIGKILL),
        flushed,
        lambda: paused(services.redis.process.pid),
    )
    for fault in faults:
        drill.queue(4, "worker")
        drill.reached("worker")
        installation.log.write_text("")
        with fault():
            drill.open_gate("worker")
            before = len(drill.clinic.rows(Line))
            upload = drill.start_upload(4)
            eventually(lambda before=before: len(drill.clinic.rows(Line)) == before + 4)
            if fault is not flushed:
                drill.logged("Cannot wake the workers")
        assert drill.statuses(upload) == ["scored"] * 4
        drill.check()
        drill.shut_gate("worker")
    assert_no_attempt_was_used(drill.clinic)


@at_scale
def test_minio_stops(drill, installation, services, admin, page):
    drill.queue(6, "worker")
    installation.serve()
    drill.reached("worker")
    page.clock.install()
    page.context.add_cookies(
        [{"name": "rimscreen", "value": admin.browser.get_cookie("rimscreen").value, "url": installation.url}]
    )
    page.goto(f"{installation.url}/upload")
    ((name, data),) = drill.photographs(1).items()

    with services.minio.stopped(signal.SIGKILL):
        drill.open_gate("worker")
        drill.logged("These jobs must wait")
        assert_cannot_upload(drill, admin.open_batch(), "object store")
        page.locator("#files").set_input_files({"name": name, "mimeType": "image/jpeg", "buffer": data})
        eventually(lambda: page.clock.fast_forward(10_000) or page.locator("#trouble").is_visible())
        expect(page.locator("#trouble")).to_contain_text(
            "object store just now. Try again soon. Files not yet sent: 1"
        )
    page.get_by_role("button", name="Try again").click()
    page.wait_for_url("**/batches/*")

    drill.check()
    assert_no_attempt_was_used(drill.clinic)


@at_scale
def test_postgresql_restarts(drill, installation, services, admin):
    batch_id = admin.open_batch()
    serve = installation.serve()
    upload = drill.start_upload(6, "worker")
    drill.reached("worker")

    with services.postgres.stopped(signal.SIGQUIT):  # as in a crash, so it must recover
        drill.open_gate("worker")
        drill.logged("These jobs must wait")
        assert_cannot_upload(drill, batch_id, "database")
        answer = requests.get(
            f"{installation.url}/upload", cookies={"rimscreen": admin.browser.get_cookie("rimscreen").value}
        )
        assert (answer.status_code, "cannot use its database" in answer.text) == (503, True)
    assert drill.statuses(upload) == ["scored"] * 6
    drill.check()
    assert_no_attempt_was_used(drill.clinic)

    with ExitStack() as outage:
        for server in (services.postgres, services.redis, services.minio):
            outage.enter_context(
                server.stopped(signal.SIGINT if server is services.postgres else signal.SIGKILL)
            )
        for child in children(serve.pid):
            kill_family(child)
        drill.logged("The web process stopped with status 1")  # it was started again, and could not boot
    assert drill.statuses(drill.start_upload(2)) == ["scored"] * 2
    drill.check()


@at_scale
def test_an_answer_stands_if_the_connection_is_lost_just_after_it(clinic, admin):
    def cut_off(response):
        session = current.reader().scalar(sa.select(sa.func.pg_backend_pid()))
        with clinic.database.read() as db:
            db.execute(sa.select(sa.func.pg_terminate_backend(session, 5000)))
        return response

    clinic.app.after_request_funcs[None].insert(0, cut_off)  # the first runs last
    assert admin.get("batches")["batches"] == []


@at_scale
def test_a_frozen_database_stalls_neither_restarts_nor_stopping(installation, services):
    worker = installation.start("worker", "--jobs", 1)
    eventually(lambda: len(family(worker.pid)) == 3)
    pool = part(worker.pid, "rimscreen_workers")

    with paused(*family(services.postgres.process.pid)):
        kill_family(pool)
        eventually(lambda: set(children(worker.pid)) - {pool})
        worker.terminate()
        assert worker.wait(60) == 0


@at_scale
def test_a_worker_that_is_paused_in_a_transaction_loses_its_locks(clinic, admin, monkeypatch):
    admin.upload({"a.jpg": fundus()})
    with clinic.database.write() as db:
        (claimed,) = analysis_jobs.claim(db, 1)
    clinic.set(AnalysisJob, leased_until=database.now())

    with pytest.raises(OperationalError), ExitStack() as asleep:
        with monkeypatch.context() as patch:
            patch.setattr(database, "SECONDS_A_WRITER_MAY_IDLE", 1)
            db = asleep.enter_context(clinic.database.write())
            (job,) = jobs.hold(db, AnalysisJob, claimed)
        sweep(clinic.programme)
        job.state = "done"

    clinic.analyse()
    assert len(clinic.rows(Analysis)) == 1


class TestFullDisk:
    """It holds all of the embedded default, or MinIO's data, and the web process's temporary files."""

    @pytest.fixture
    def disk(self, tmp_path):
        with small_disk(tmp_path / "disk") as folder:
            yield folder

    @pytest.fixture
    def settings(self, stack, disk):
        with Services() as services:
            urls = services.start(minio_data=disk / "minio").new_installation() if stack == "scale" else {}
            yield {"data": disk / "data"} | urls

    def test_nothing_is_lost_and_uploads_say_so(self, drill, installation, disk, admin):
        batch_id = admin.open_batch()
        drill.queue(6, "worker")
        installation.environment["TMPDIR"] = os.fspath(disk)
        serve = installation.serve()
        drill.reached("worker")

        with filled(disk):
            drill.open_gate("worker")
            drill.logged("These jobs must wait")
            assert_cannot_upload(drill, batch_id, "cannot use its")
            assert drill.send(batch_id, bytes(9_000_000), f"{NAME}.zip").status_code == 503

        assert drill.statuses(drill.start_upload(2)) == ["scored"] * 2
        drill.check()
        assert_no_attempt_was_used(drill.clinic)
        assert serve.poll() is None


@embedded
def test_a_step_of_the_sweep_that_fails_or_hangs_holds_up_no_other(clinic):
    thaw, taken = threading.Event(), []

    def frozen(_):
        taken.append("frozen")
        thaw.wait()

    sweeper = Sweeper(clinic.programme, [lambda _: 1 / 0, frozen, lambda _: taken.append("last")])
    eventually(lambda: sweeper.sweep() or taken.count("last") >= 2)
    thaw.set()

    assert taken.count("frozen") == 1


@embedded
def test_what_a_killed_process_left_half_written_is_removed(clinic):
    partials = clinic.programme.objects.partials
    partials.mkdir(exist_ok=True)
    for name in ("old", "new"):
        (partials / name).touch()
    os.utime(partials / "old", (0, 0))
    sweep(clinic.programme)
    assert [path.name for path in partials.iterdir()] == ["new"]
