"""On the embedded broker, a pool process that is killed while idle takes the pool's lock with it."""

import logging
import time

from celery.worker import state

from rimscreen.serving.processes import end_child

SECONDS_STUCK = 5

log = logging.getLogger(__name__)


def restart_when_stuck() -> None:
    """Stuck means that tasks wait while none runs or starts, so a restart interrupts no job."""
    stuck_at = None
    while True:
        time.sleep(SECONDS_STUCK)
        started = state.all_total_count[0]
        idle_with_work = bool(state.reserved_requests) and not state.active_requests
        if idle_with_work and started == stuck_at:
            log.warning("The pool takes no tasks.")
            end_child()
        stuck_at = started if idle_with_work else None
