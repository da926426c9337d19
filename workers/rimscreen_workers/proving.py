"""The jobs that prove models. Each is claimed alone, so that no photograph waits behind many."""

import logging
import time
from collections.abc import Callable

from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.core.jobs import AnyJob
from rimscreen.core.originals import read_original
from rimscreen.core.programme import Programme
from rimscreen.intake.sample import SAMPLE
from rimscreen.proving import bundles, shadows, sweeps, versions
from rimscreen.records.tables.models import CheckJob, ModelVersion, ShadowJob
from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Bundle, Fitted
from rimscreen_models.pictures import decode
from rimscreen_workers.shelf import Shelf

Commit = Callable[[Session], None]

log = logging.getLogger(__name__)


def take_turn(programme: Programme, kind: type[AnyJob], work: Callable[[AnyJob], Commit]) -> None:
    """Until no job waits, the time is up, or a service is out."""
    database, deadline = programme.database, time.monotonic() + jobs.SECONDS_PER_TURN
    while time.monotonic() < deadline:
        with database.write(bulk=True) as db:
            if not (leases := jobs.claim(db, kind, 1)):
                return
            job = db.get_one(kind, leases[0].job_id)
        try:
            with jobs.kept(database, leases[0].token):
                commit = work(job)
            with database.write(bulk=True) as db:
                for held in jobs.hold(db, kind, *leases):
                    held.state = "done"
                    commit(db)
        except jobs.OUTAGES as outage:
            log.warning("Job %d must wait: %s", job.id, outage)
            jobs.give_back(database, leases[0].token, back_off_up_to=jobs.LEASE)
            return
        except Exception:
            log.exception("Job %d failed", job.id)
            with database.write() as db:
                for held in jobs.hold(db, kind, *leases):
                    if jobs.count_crash(db, held):
                        sweeps.set_aside(db, held)


def check(programme: Programme, job: CheckJob) -> Commit:
    with programme.database.read() as db:
        fitted = Fitted.model_validate(db.get_one(ModelVersion, job.version_id).fitted)
    with bundles.fetched(programme.objects, fitted) as bundle:
        fault = _fault_of(bundle, programme.settings.device)
    return lambda db: versions.finish_check(db, job.version_id, fault)


def _fault_of(bundle: Bundle, device: str) -> str | None:
    try:
        reading = Analyser(bundle, device).read(decode(SAMPLE.read_bytes()))
        if reading.disc is None:
            return "It finds no optic disc in the sample photograph."
        assess(bundle.fitted, reading, reading.disc.seen_eye)
    except Exception as error:
        cause = str(error).replace(f"{bundle.folder}/", "").strip().partition("\n")[0][:300]
        return f"It fails on the sample photograph: {cause or type(error).__name__}"
    return None


def analyse_in_shadow(shelf: Shelf, job: ShadowJob) -> Commit:
    programme = shelf.programme
    with programme.database.read() as db:
        fitted = Fitted.model_validate(db.get_one(ModelVersion, job.version_id).fitted)
        if (photograph := shadows.still_wanted(db, job.shadowed_id, fitted.version)) is None:
            return lambda db: None
        at_hand = shadows.reading_at_hand(db, photograph, fitted)
    reading = at_hand or shelf.analyser(fitted.version).read(
        decode(read_original(programme.objects, photograph.sha256))
    )
    return lambda db: shadows.save(db, job.shadowed_id, fitted, reading, programme.settings.prevalence)
