"""A worker's loop: claim jobs, run the models, commit."""

import io
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from rimscreen.analysis import actions, jobs
from rimscreen.analysis.keys import original_key, picture_key
from rimscreen.database import Database
from rimscreen.problems import Problem, Unavailable
from rimscreen.programme import Programme
from rimscreen_models.analyser import Analyser
from rimscreen_models.pictures import decode
from rimscreen_models.results import Refused
from rimscreen_workers.pictures import pictures_of

JOBS_PER_CLAIM = 4
SECONDS_PER_TASK = 5  # and so, about how long a busy worker takes to stop

log = logging.getLogger(__name__)


def work(programme: Programme, analyser: Analyser) -> None:
    """Works until no job waits, the time is up, or a service is out."""
    database = programme.database
    deadline = time.monotonic() + SECONDS_PER_TASK
    while time.monotonic() < deadline:
        with database.write() as db:
            claimed = jobs.claim(db, JOBS_PER_CLAIM)
        if not claimed:
            return
        try:
            with _lease_kept(database, claimed[0].token):
                for job in claimed:
                    _run(programme, analyser, job)
        except (Unavailable, OperationalError) as outage:
            log.warning("Stopping until the sweeper's next call: %s", outage)
            _give_back(database, claimed[0].token)
            return
    programme.broker.wake_workers()


def _run(programme: Programme, analyser: Analyser, job: jobs.Claimed) -> None:
    try:
        original = programme.objects.get(original_key(job.sha256))
        picture = decode(original)
        # First, so that graders can see a photograph on which the model fails.
        for size, jpeg in pictures_of(original, picture):
            programme.objects.put(picture_key(job.sha256, size), io.BytesIO(jpeg))
        actions.save_reading(programme, job, analyser.read(picture))
    except (Unavailable, OperationalError):
        raise
    except Refused as reason:
        with programme.database.write() as db:
            actions.save_refusal(db, job, str(reason))
    except Exception as error:
        log.exception("Job %d failed", job.job_id)
        with programme.database.write() as db:
            actions.save_crash(db, job, str(error) if isinstance(error, Problem) else jobs.CRASHED)


@contextmanager
def _lease_kept(database: Database, token: str) -> Iterator[None]:
    """A slow file keeps its lease. One that hangs is ended by the task's time limit."""
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(jobs.LEASE.total_seconds() / 4):
            try:
                with database.write() as db:
                    jobs.renew(db, token)
            except OperationalError as outage:
                log.warning("Cannot renew a lease: %s", outage.orig)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _give_back(database: Database, token: str) -> None:
    """Waits for the database if that is what is out, up to the task's time limit."""
    while True:
        try:
            with database.write() as db:
                return jobs.give_back(db, token)
        except OperationalError:
            time.sleep(1)
