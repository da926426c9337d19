"""Our own processes die, hang or stop in the middle of a batch."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from rimscreen.core.broker import task_for
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Line
from tests.service.clinic import embedded
from tests.service.family import children, family, is_alive, part
from tests.service.faults import NAME, kill_family, paused
from tests.service.servers import eventually

ANALYSE, EXPORT = task_for("analyse"), task_for("export")


def test_a_killed_worker_loses_nothing(drill, installation):
    drill.queue(6, "worker")
    worker = installation.start("worker", "--jobs", 1)

    os.kill(drill.reached("worker"), signal.SIGKILL)  # the process that was at it
    drill.skip_the_lease()
    drill.reached("worker")
    kill_family(part(worker.pid, "rimscreen_workers"))  # and then the whole pool
    drill.open_gate("worker")
    drill.skip_the_lease()

    drill.check()


def test_an_upload_outlives_the_web_process_and_the_whole_of_serve(drill, installation):
    serve = installation.serve()
    upload = drill.start_upload(40, "web")

    os.kill(drill.reached("web"), signal.SIGKILL)  # the process with the request
    drill.reached("web")
    kill_family(part(serve.pid, "rimscreen.web"))
    drill.reached("web")
    everyone = family(serve.pid)
    kill_family(serve.pid)
    eventually(lambda: not any(map(is_alive, everyone)))
    drill.open_gate("web")
    drill.skip_the_lease()
    installation.serve(port=installation.port)

    assert drill.statuses(upload) == ["scored"] * 40
    assert [line.status for line in drill.clinic.rows(Line)] == ["accepted"] * 40
    drill.check()


@pytest.mark.parametrize(("mishap", "times"), [("crash", 4), ("hang", 2)])
def test_a_file_that_crashes_or_hangs_its_decoder_is_set_aside(drill, installation, clinic, mishap, times):
    batch_id = drill.queue(3, mishap)
    if mishap == "hang":
        installation.environment["SECONDS_TO_HANG"] = "12"
    installation.start("worker", "--jobs", 1)

    for _ in range(times):
        pid = drill.reached(mishap)
        eventually(lambda pid=pid: not is_alive(pid))
        if mishap == "hang":  # the first two times alone would show no more than they do for a crash
            with clinic.database.write() as db:
                db.execute(
                    sa.update(AnalysisJob)
                    .where(AnalysisJob.id == 2, ~AnalysisJob.suspect)
                    .values(attempts_alone=2)
                )
        drill.skip_the_lease()

    drill.check(failed=1)
    assert "crashed or hung" in drill.admin.receipt(batch_id)[f"{NAME}1.jpg"]["photograph"]["reason"]


def test_a_paused_worker_that_wakes_after_its_lease_has_gone_adds_nothing(drill, installation, clinic):
    drill.queue(4, "worker")
    first = installation.start("worker", "--jobs", 1)
    drill.reached("worker")

    # Its pool alone: a sweeper that was paused in a transaction would shut out SQLite's other writers.
    with paused(*children(part(first.pid, "rimscreen_workers"))):
        drill.open_gate("worker")
        drill.skip_the_lease()
        second = installation.start("worker", "--jobs", 1)
        drill.check()
        made = [(analysis.id, analysis.created_at) for analysis in clinic.rows(Analysis)]
    second.terminate()
    second.wait()

    drill.queue(1)  # which the first takes only after it has tried to commit its old claim
    drill.check()
    assert [(analysis.id, analysis.created_at) for analysis in clinic.rows(Analysis)][:4] == made


def test_sigterm_finishes_requests_and_gives_back_jobs(drill, installation, clinic, admin):
    drill.queue(12, "stop")
    serve = installation.serve()
    drill.reached("stop")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(drill.send, admin.open_batch(), *drill.photographs(1, "web").values())
        drill.reached("web")

        serve.terminate()
        eventually(lambda: not clinic.rows(AnalysisJob, state="running"))
        drill.open_gate("web")

        assert answer.result().status_code == 201
    assert serve.wait() == 0
    assert {(job.state, job.suspect, job.attempts_alone) for job in clinic.rows(AnalysisJob)} == {
        ("done", False, 0),
        ("waiting", False, 0),
    }
    assert len(clinic.rows(Analysis)) in (6, 7)  # it fetches one ahead
    admin.post("batches/2/close")
    clinic.analyse()
    drill.check()


def test_two_web_processes_and_three_workers_share_one_queue(drill, installation, clinic, admin):
    for _ in range(3):
        installation.start("worker", "--jobs", 1)
    urls = []
    for _ in range(2):
        installation.serve("web", "--processes", 1)
        urls.append(installation.url)
    batch_ids = [admin.open_batch(pattern="{patient}_*", visit_date="2024-03-01") for _ in urls]
    # Sixteen are one claim, so each gate holds one worker until all three have work.
    for _ in range(3):
        drill.queue(16, "worker")
    busy = {drill.reached("worker") for _ in range(3)}
    drill.open_gate("worker")

    files = [(f"{NAME}-p{n // 2}_{n}.jpg", data) for n, data in enumerate(drill.photographs(24).values())]
    with ThreadPoolExecutor(6) as pool:
        answers = [
            pool.submit(drill.send, batch_id, data, name, url)
            for name, data in files
            for batch_id, url in zip(batch_ids, urls, strict=True)
        ]
    for batch_id in batch_ids:
        admin.post(f"batches/{batch_id}/close")

    assert sorted(one.result().json()["status"] for one in answers) == ["accepted"] * 24 + ["duplicate"] * 24
    drill.check()
    assert (len(busy), clinic.rows(AnalysisJob, suspect=True)) == (3, [])


def test_wake_ups_do_not_pile_up_before_an_export(drill, installation, clinic):
    drill.queue(1, "worker")
    installation.start("worker", "--jobs", 1)
    drill.reached("worker")

    for task in [ANALYSE] * 10 + [EXPORT]:
        clinic.programme.broker.celery.send_task(task)

    taken = eventually(lambda: EXPORT in (tasks := (drill.folder / "tasks").read_text().split()) and tasks)
    assert taken == [ANALYSE, ANALYSE, EXPORT]


@embedded
def test_an_error_that_quotes_a_file_is_logged_without_it(drill, installation, admin):
    drill.queue(3, "raise")
    installation.serve()

    assert drill.send(admin.open_batch(), f"{NAME} break".encode()).status_code == 500

    drill.check(failed=1)
    assert installation.log.read_text().count("\nValueError\n") == 1 + 4
