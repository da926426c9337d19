"""Comparing visits, in spare time. It gives way to any other job after each pair of photographs."""

import logging
import time
from functools import cache, partial

from rimscreen.core import jobs
from rimscreen.core.originals import read_original
from rimscreen.core.problems import Problem
from rimscreen.core.programme import Programme
from rimscreen.pathway import comparing
from rimscreen.records.tables.comparisons import Alignment, ComparisonJob, Retracing
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.alignment import Landmarks, align, landmarks_of
from rimscreen_models.analyser import Analyser
from rimscreen_models.pictures import Picture, decode
from rimscreen_models.results import Reading, Refused

log = logging.getLogger(__name__)


def compare_visits(programme: Programme, analyser: Analyser) -> None:
    """Until no job waits, the time is up, other work comes, or a service is out."""
    database, deadline = programme.database, time.monotonic() + jobs.SECONDS_PER_TURN
    while not _must_give_way(programme, deadline):
        with database.write(bulk=True) as db:
            leases = jobs.claim(db, ComparisonJob, 1)
        if not leases:
            return
        (lease,) = leases
        work = partial(_work_on, programme, analyser, lease, deadline)
        if not jobs.attempt(database, ComparisonJob, lease, work):
            return


def _must_give_way(programme: Programme, deadline: float) -> bool:
    with programme.database.read() as db:
        return time.monotonic() > deadline or not jobs.is_spare_time(db)


def _work_on(programme: Programme, analyser: Analyser, lease: jobs.Lease, deadline: float) -> None:
    model, landmarks = analyser.bundle.version, cache(partial(_landmarks, programme))
    with programme.database.read() as db:
        wanted = comparing.wanted_by(db, lease, model)
    found: dict[tuple[int, int | None], Alignment | Retracing] = {}
    for one in wanted:
        if one.earlier:
            later, earlier = landmarks(one.photograph), landmarks(one.earlier)
            overlay = align(later, earlier) if later and earlier else None
            found[one.key] = Alignment(
                photograph_id=one.photograph.id,
                earlier_id=one.earlier.id,
                overlay=overlay.model_dump(mode="json") if overlay else None,
                tried=bool(later and earlier),
            )
        else:
            picture = _picture(programme, one.photograph)
            disc = analyser.read(picture).disc if picture else None
            outlines = disc.outlines.model_dump(mode="json") if disc else None
            found[one.key] = Retracing(photograph_id=one.photograph.id, model=model, outlines=outlines)
        if _must_give_way(programme, deadline):
            break
    with programme.database.write(bulk=True) as db:
        ended = comparing.save(db, lease, model, found)
    if not ended:
        jobs.give_back(programme.database, lease.token)


def _landmarks(programme: Programme, photograph: Photograph) -> Landmarks | None:
    picture = _picture(programme, photograph)
    disc = Reading.model_validate(photograph.analyses[-1].reading).disc
    return landmarks_of(picture, disc.outlines) if picture and disc else None


def _picture(programme: Programme, photograph: Photograph) -> Picture | None:
    try:
        return decode(read_original(programme.objects, photograph.sha256))
    except jobs.OUTAGES:
        raise
    except (Refused, Problem):
        log.warning("Photograph %d cannot be read, so it is not compared", photograph.id)
        return None
