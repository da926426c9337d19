"""The Celery app."""

import gc
import logging
import mmap
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from celery import Celery, Task, signals
from celery.worker import state, strategy
from sqlalchemy.exc import OperationalError

from rimscreen.core import jobs
from rimscreen.core.broker import Broker, task_for
from rimscreen.core.programme import Programme
from rimscreen.core.settings import load_settings
from rimscreen.deliveries import couriers
from rimscreen.operations import heartbeats
from rimscreen.proving import adapting, survey
from rimscreen.records.tables.analyses import AnalysisJob, PictureJob
from rimscreen.records.tables.comparisons import ComparisonJob
from rimscreen.records.tables.deliveries import DeliveryJob
from rimscreen.records.tables.models import AdaptationJob, CheckJob, ShadowJob, SurveyJob
from rimscreen.reports import exports
from rimscreen.reports.tables import ExportJob
from rimscreen_workers import proving
from rimscreen_workers.analyse import SIZES, Worker
from rimscreen_workers.compare import compare_visits
from rimscreen_workers.fitness import Unfit, load_analyser
from rimscreen_workers.held import make_pictures

SECONDS_BEFORE_A_TASK_IS_KILLED = 150
SECONDS_BEFORE_A_NEW_PROCESS = 5  # so that a lasting fault does not keep a core busy
POOL_KEY = secrets.token_hex(16)

log = logging.getLogger(__name__)

broker = Broker(load_settings())
app = broker.celery
app.conf.update(
    task_time_limit=SECONDS_BEFORE_A_TASK_IS_KILLED,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # With a limit, the embedded broker's consumer sleeps for seconds whenever it is reached.
    worker_prefetch_multiplier=0,
    # On the embedded broker, these would stop it reading messages while the pool is busy.
    worker_pool_putlocks=broker.scratch is None,
)

_stopping = mmap.mmap(-1, 1)  # shared with the pool, which Celery does not tell
_stalled = mmap.mmap(-1, 1)  # so that any process of the pool can say that it works again


def _tell_the_pool(**_: object) -> None:
    _stopping[0] = True


_programme = cache(Programme)  # on first use, which is after the fork


@cache
def _worker() -> Worker:
    """On first use: a child has four seconds to start, and CUDA does not survive a fork."""
    programme = _programme()
    analyser = load_analyser(programme)
    _report(None)
    gc.freeze()  # all of this stays, so the collector need not look at it again
    return Worker(programme, analyser, SIZES[programme.settings.device], lambda: bool(_stopping[0]), _report)


def _report(fault: str | None) -> None:
    if fault or _stalled[0]:
        with _programme().database.write() as db:
            heartbeats.set_fault(db, POOL_KEY, fault)
        _stalled[0] = bool(fault)


def _analyse() -> None:
    try:
        _worker().work()
    except Unfit as fault:
        log.error("This process is unfit, and a new one will take its place. %s", str(fault))
        try:
            _report(str(fault))
            time.sleep(SECONDS_BEFORE_A_NEW_PROCESS)
        finally:
            os._exit(1)  # the pool forks another, and its other processes keep their jobs


def _compare() -> None:
    with suppress(Unfit):  # which the next analysis reports
        compare_visits(_programme(), _worker().analyser)


def _deliver() -> None:
    couriers.dispatch(_programme(), lambda: bool(_stopping[0]))


def _recall_couriers(**_: object) -> None:
    couriers.recall()


def serve(kind: type[jobs.Job], work: Callable[[], None]) -> None:
    """Adds the task that a message about that kind of job starts."""

    def take_a_turn() -> None:
        try:
            _programme().follow_zone()
            work()
        except OperationalError as outage:
            log.warning("Cannot claim jobs: %s", outage)

    app.task(name=task_for(jobs.name_of(kind)), Strategy=f"{__name__}:unless_one_waits")(take_a_turn)


def serve_proving(kind: type[jobs.AnyJob], work: Callable[[jobs.AnyJob], proving.Commit]) -> None:
    serve(kind, lambda: proving.take_turn(_programme(), kind, work))


def unless_one_waits(task: Task, celery: Celery, consumer: Any) -> Callable[..., None]:
    """Drops a wake-up while its like waits for a process, or a long upload's would bury an export's."""
    handle = strategy.default(task, celery, consumer)

    def receive(message: Any, body: Any, acknowledge: Callable[..., None], *rest: Any) -> None:
        alike = [one for one in list(state.requests.values()) if one.name == task.name]
        if any(one in state.reserved_requests and one not in state.active_requests for one in alike):
            acknowledge(log, consumer.connection_errors)
        else:
            handle(message, body, acknowledge, *rest)

    return receive


signals.worker_shutting_down.connect(_tell_the_pool)
signals.worker_process_shutdown.connect(_recall_couriers)
serve(AnalysisJob, _analyse)
serve(PictureJob, lambda: make_pictures(_programme()))
serve(ComparisonJob, _compare)
serve(DeliveryJob, _deliver)
serve(ExportJob, lambda: exports.work(_programme()))
serve_proving(CheckJob, lambda job: proving.check(_programme(), job))
serve_proving(ShadowJob, lambda job: proving.analyse_in_shadow(_worker().shelf, job))
serve_proving(SurveyJob, lambda _: survey.take(_programme()))
serve_proving(AdaptationJob, lambda job: adapting.carry_out(_programme(), job.adaptation_id))
