"""Making the pictures of held files. It needs no model."""

import logging
import time

from rimscreen.core import jobs
from rimscreen.core.problems import Problem
from rimscreen.core.programme import Programme
from rimscreen.intake import held_pictures
from rimscreen_models.results import Refused
from rimscreen_workers.fetching import fetch

log = logging.getLogger(__name__)


def make_pictures(programme: Programme) -> None:
    """Until no job waits, the time is up, or a service is out. Any other fault counts as a crash."""
    database, deadline = programme.database, time.monotonic() + jobs.SECONDS_PER_TURN
    while time.monotonic() < deadline:
        with database.write() as db:
            claimed = held_pictures.claim(db)
        if not claimed:
            return
        (lease, sha256), fault = claimed, None
        try:
            with jobs.kept(database, lease.token):
                if sha256:
                    fetch(programme.objects, sha256)
        except jobs.OUTAGES as outage:
            log.warning("A held file's pictures must wait: %s", outage)
            jobs.give_back(database, lease.token, back_off_up_to=jobs.LEASE)
            return
        except (Refused, Problem) as reason:
            fault = str(reason)
        with database.write() as db:
            held_pictures.finish(db, lease, fault)
