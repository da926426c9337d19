"""Whether the services answer. The answer is quick even when one of them is frozen."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from rimscreen.core import schema
from rimscreen.core.problems import NotFound, Problem
from rimscreen.core.programme import Programme

# Without the broker, uploads are still stored and graders still grade.
VITAL = ("database", "schema", "objects")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    faults: dict[str, str | None]  # for each part, a sentence if it is out

    @property
    def ready(self) -> bool:
        return not any(self.faults[part] for part in VITAL)


class Probe(threading.Thread):
    def __init__(self, check: Callable[[], None], seconds: int) -> None:
        super().__init__(daemon=True)
        self.check, self.deadline = check, time.monotonic() + seconds
        self.fault: str | None = f"No answer within {seconds} seconds."
        self.start()

    def run(self) -> None:
        try:
            self.check()
            self.fault = None
        except Problem as problem:
            self.fault = str(problem)
        except Exception as error:
            log.warning("A readiness check failed: %s", error)
            self.fault = "The check failed. The log says why."

    def answer(self) -> str | None:
        self.join(max(self.deadline - time.monotonic(), 0))
        return self.fault


class Readiness:
    """Callers share a probe that is still out, so a frozen service holds one thread, however often we ask."""

    def __init__(self, programme: Programme) -> None:
        def read_the_store() -> None:
            with suppress(NotFound):
                programme.objects.get("readiness")

        self.checks: dict[str, Callable[[], None]] = {
            "database": programme.database.check,
            "schema": lambda: schema.check_current(programme.database),
            "objects": read_the_store,
            "broker": lambda: programme.broker.prepare(),
        }
        self.probes: dict[str, Probe] = {}
        self.starting = threading.Lock()

    def look(self, seconds: int) -> Findings:
        with self.starting:
            for part, check in self.checks.items():
                if part not in self.probes or not self.probes[part].is_alive():
                    self.probes[part] = Probe(check, seconds)
            probes = dict(self.probes)
        return Findings({part: probe.answer() for part, probe in probes.items()})
