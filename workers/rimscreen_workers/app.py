"""The Celery app."""

import logging
from functools import cache

from sqlalchemy.exc import OperationalError

from rimscreen.broker import ANALYSE, EXPORT, Broker
from rimscreen.programme import Programme
from rimscreen.settings import load_settings
from rimscreen_models.analyser import Analyser
from rimscreen_workers.analyse import work
from rimscreen_workers.exports import export

SECONDS_BEFORE_A_TASK_IS_KILLED = 150

log = logging.getLogger(__name__)

app = Broker(load_settings()).celery
app.conf.update(
    task_time_limit=SECONDS_BEFORE_A_TASK_IS_KILLED,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # With a limit, the embedded broker's consumer sleeps for seconds whenever it is reached.
    worker_prefetch_multiplier=0,
)


@cache
def _loaded() -> tuple[Programme, Analyser]:
    """On first use: a child has four seconds to start, and CUDA does not survive a fork."""
    programme = Programme()
    return programme, Analyser(programme.bundle, device=programme.settings.device)


def analyse() -> None:
    try:
        work(*_loaded())
    except OperationalError as outage:
        log.warning("Cannot claim jobs: %s", outage.orig)


app.task(name=ANALYSE)(analyse)
app.task(name=EXPORT)(export)
