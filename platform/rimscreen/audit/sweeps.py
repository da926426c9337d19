import logging
from weakref import WeakKeyDictionary

from rimscreen.audit import chain, heads
from rimscreen.audit.heads import Head
from rimscreen.problems import Unavailable
from rimscreen.programme import Programme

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
