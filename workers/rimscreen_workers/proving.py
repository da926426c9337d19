"""The jobs that prove models. Each is claimed alone, so that no photograph waits behind many."""

import time
from collections.abc import Callable
from functools import partial

from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.core.jobs import AnyJob
from rimscreen.core.originals import read_original
from rimscreen.core.programme import Programme
from rimscreen.proving import bundles, shadows, sweeps, versions
from rimscreen.records.tables.models import CheckJob, ModelVersion, ShadowJob
from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import Bundle, Fitted
from rimscreen_models.pictures import decode
from rimscreen_workers.fitness import cause_of, read_sample
from rimscreen_workers.shelf import Shelf

Commit = Callable[[Session], None]


def take_turn(programme: Programme, kind: type[AnyJob], work: Callable[[AnyJob], Commit]) -> None:
    """Until no job waits, the time is up, or a service is out."""
    database, deadline = programme.database, time.monotonic() + jobs.SECONDS_PER_TURN

    def finish(job: AnyJob, lease: jobs.Lease) -> None:
        commit = work(job)
        with database.write(bulk=True) as db:
            for held in jobs.hold(db, kind, lease):
                held.state = "done"
                commit(db)

    while time.monotonic() < deadline:
        with database.write(bulk=True) as db:
            if not (leases := jobs.claim(db, kind, 1)):
                return
            (lease,) = leases
            job = db.get_one(kind, lease.job_id)
        if not jobs.attempt(database, kind, lease, partial(finish, job, lease), sweeps.set_aside):
            return


def check(programme: Programme, job: CheckJob) -> Commit:
    with programme.database.read() as db:
        fitted = Fitted.model_validate(db.get_one(ModelVersion, job.version_id).fitted)
    with bundles.fetched(programme.objects, fitted) as bundle:
        fault = _fault_of(bundle, programme.settings.device)
    return lambda db: versions.finish_check(db, job.version_id, fault)


def _fault_of(bundle: Bundle, device: str) -> str | None:
    try:
        if read_sample(Analyser(bundle, device)).disc is None:
            return "It finds no optic disc in the sample photograph."
    except Exception as error:
        return f"It fails on the sample photograph: {cause_of(error).replace(f'{bundle.folder}/', '')}"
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
