"""A worker's loop: claim jobs, run the models, commit. A CPU and a GPU differ only in their `Sizes`."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from rimscreen.core import jobs
from rimscreen.core.jobs import OUTAGES
from rimscreen.core.problems import Problem
from rimscreen.core.programme import Programme
from rimscreen.pathway import analyses, analysis_jobs
from rimscreen.pathway.analysis_jobs import Claimed
from rimscreen.serving.logs import describe
from rimscreen_models.analyser import Analyser
from rimscreen_models.pictures import Picture
from rimscreen_models.results import Reading, Refused
from rimscreen_workers.fetching import fetched
from rimscreen_workers.fitness import Unfit, check_fit
from rimscreen_workers.shelf import Shelf

SECONDS_PER_CLAIM = 30  # so that many slow files together do not look like one that hangs
SECONDS_AFTER_AN_OUTAGE = 1

Item = TypeVar("Item")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sizes:
    claim: int  # jobs that are leased, and committed, together
    network: int  # pictures that go through the networks together
    threads: int  # that fetch and decode the next ones meanwhile


SIZES = {"cpu": Sizes(claim=16, network=1, threads=1), "cuda": Sizes(claim=64, network=16, threads=3)}


@dataclass(frozen=True)
class Worker:
    programme: Programme
    analyser: Analyser
    sizes: Sizes
    stopping: Callable[[], bool] = lambda: False
    report: Callable[[str | None], None] = lambda fault: None  # why jobs wait, or that they no longer do

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf(self.programme, self.analyser)

    def work(self) -> None:
        """Until no job waits, the time is up, or a service is out. Raises `Unfit`."""
        database, deadline = self.programme.database, time.monotonic() + jobs.SECONDS_PER_TURN
        while time.monotonic() < deadline and not self.stopping():
            with database.write(bulk=True) as db:
                claimed = analysis_jobs.claim(db, self.sizes.claim)
            if not claimed:
                return
            try:
                with jobs.kept(database, claimed[0].token):
                    whole = self._run(claimed)
            except Unfit:
                jobs.give_back(database, claimed[0].token)
                raise
            except OUTAGES as outage:
                log.warning("These jobs must wait: %s", outage)
                jobs.give_back(database, claimed[0].token)
                self.report(describe(outage))
                time.sleep(SECONDS_AFTER_AN_OUTAGE)
                return
            self.report(None)
            if not whole:
                jobs.give_back(database, claimed[0].token)

    def _run(self, claimed: Sequence[Claimed]) -> bool:
        """Whether it got to every job."""
        deadline, left = time.monotonic() + SECONDS_PER_CLAIM, len(claimed)
        readings: dict[Claimed, Reading] = {}

        def read(pictures: dict[Claimed, Picture]) -> None:
            for model in {job.model for job in pictures}:
                its_own = {job: picture for job, picture in pictures.items() if job.model == model}
                analyser = self.shelf.analyser(model)
                readings.update(zip(its_own, analyser.read_all(list(its_own.values())), strict=True))

        groups = fetched(self.programme.objects, claimed, self.sizes.network, self.sizes.threads)
        with closing(groups):
            for group in groups:
                pictures = {}
                for job, picture in group.items():
                    with self._blaming(job):
                        pictures[job] = picture.result()
                self._together(read, pictures)
                left -= len(group)
                if self.stopping() or time.monotonic() > deadline:
                    break
        self._together(lambda some: analyses.save_readings(self.programme, some), readings)
        return not left

    def _together(self, step: Callable[[dict[Claimed, Item]], None], items: dict[Claimed, Item]) -> None:
        """If the step fails for all at once, it is taken for each alone, so one bad file fails no other."""
        if len(items) > 1:
            try:
                return step(items)
            except OUTAGES:
                raise
            except Exception:
                check_fit(self.analyser)
                log.exception("%d jobs failed together. Trying each alone", len(items))
        for job, item in items.items():
            with self._blaming(job):
                step({job: item})

    @contextmanager
    def _blaming(self, job: Claimed) -> Iterator[None]:
        try:
            yield
        except OUTAGES:
            raise
        except Refused as reason:
            with self.programme.database.write() as db:
                analyses.save_refusal(db, job, str(reason))
        except Exception as error:
            check_fit(self.analyser)
            log.exception("Job %d failed", job.job_id)
            with self.programme.database.write() as db:
                analyses.save_crash(db, job, str(error) if isinstance(error, Problem) else None)
