"""Picks up whatever a crash or a lost message dropped. Any number of sweepers may run at once."""

import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy.exc import OperationalError

import rimscreen.follow_up.sweeps
import rimscreen.proving.sweeps
import rimscreen.trail.sweeps
from rimscreen.accounts import submissions
from rimscreen.core.problems import Unavailable
from rimscreen.core.programme import Programme
from rimscreen.deliveries import couriers
from rimscreen.grading import closing, leases
from rimscreen.intake import held_pictures, tags
from rimscreen.intake.batches import sweep_batches
from rimscreen.operations import clock
from rimscreen.pathway import analysis_jobs, comparing
from rimscreen.records import publishing
from rimscreen.records.models import keep_version
from rimscreen.reports import exports
from rimscreen.rights import retention
from rimscreen.serving import orphans
from rimscreen.settling import joining
from rimscreen.settling.disposal import dispose

SECONDS_BETWEEN_SWEEPS = 3
SECONDS_FOR_A_STEP = 1  # then the next starts beside it

SweepStep = Callable[[Programme], None]

log = logging.getLogger(__name__)


def steps() -> list[SweepStep]:
    return [
        Programme.follow_zone,
        lambda programme: analysis_jobs.sweep(programme.database),
        exports.sweep,
        couriers.sweep,
        lambda programme: publishing.sweep(programme.database),
        held_pictures.sweep,
        comparing.sweep,
        lambda programme: sweep_batches(programme.database),
        lambda programme: analysis_jobs.release_overdue(programme.database),
        lambda programme: programme.broker.tidy(),
        lambda programme: programme.objects.tidy(),
        retention.sweep,
        dispose,
        orphans.sweep,
        joining.sweep,
        tags.sweep,
        keep_version,
        rimscreen.proving.sweeps.sweep,
        lambda programme: closing.sweep(programme.database),
        lambda programme: leases.sweep(programme.database),
        submissions.sweep,
        rimscreen.trail.sweeps.sweep,
        rimscreen.follow_up.sweeps.sweep,
        clock.Watch(),
    ]


class Sweeper:
    """Each step has a thread, so that one that fails, or waits for a frozen service, holds up no other."""

    def __init__(self, programme: Programme, steps: list[SweepStep]) -> None:
        self.programme = programme
        self.threads: dict[SweepStep, threading.Thread | None] = dict.fromkeys(steps)

    def run(self) -> None:
        while True:
            self.sweep()
            time.sleep(SECONDS_BETWEEN_SWEEPS)

    def sweep(self) -> None:
        for step, last in self.threads.items():
            if not (last and last.is_alive()):
                thread = self.threads[step] = threading.Thread(target=self._take, args=[step], daemon=True)
                thread.start()
                thread.join(SECONDS_FOR_A_STEP)

    def _take(self, step: SweepStep) -> None:
        try:
            step(self.programme)
        except (OperationalError, Unavailable) as outage:
            log.warning("A step of the sweep must wait: %s", outage)
        except Exception:
            log.exception("A step of the sweep failed")
