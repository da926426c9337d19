import logging
from weakref import WeakKeyDictionary

from rimscreen.core.problems import Unavailable
from rimscreen.core.programme import Programme
from rimscreen.trail import chain, heads
from rimscreen.trail.heads import Head

log = logging.getLogger(__name__)

_stored: WeakKeyDictionary[Programme, Head] = WeakKeyDictionary()  # so that idle sweeps only read


def sweep(programme: Programme, seconds: float = 1) -> None:
    with programme.database.read() as db:
        if not chain.any_unsealed(db) and heads.tip(db) == _stored.get(programme):
            return
    try:
        _stored[programme] = chain.seal(programme, seconds)
    except Unavailable as outage:
        log.warning("The audit trail cannot be sealed just now. %s", outage)
