"""Writes the exports that are too long for a request."""

import logging
from functools import cache

from sqlalchemy.exc import OperationalError

from rimscreen.core.programme import Programme
from rimscreen.reports.exports import work

log = logging.getLogger(__name__)

_programme = cache(Programme)  # on first use, which is after the fork


def export() -> None:
    try:
        work(_programme())
    except OperationalError as outage:
        log.warning("Cannot claim an export: %s", outage.orig)
