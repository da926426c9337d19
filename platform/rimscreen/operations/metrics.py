"""Prometheus metrics. They come from the database, so every web process gives the same figures."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.orm import Session

from rimscreen.core.database import now
from rimscreen.operations import queries
from rimscreen.operations.readiness import Findings


class Metrics(Collector):
    def __init__(self, findings: Findings, db: Session) -> None:
        self.faults, self.db = findings.faults, db

    def collect(self) -> Iterator[Metric]:
        answering = {part: fault is None for part, fault in self.faults.items()}
        yield _gauges("rimscreen_up", "Whether this web process can use each part.", "part", answering)
        if answering["database"] and answering["schema"]:
            yield from self._of_the_queue()
            yield from self._of_the_work()

    def _of_the_queue(self) -> Iterator[Metric]:
        queue = queries.queue(self.db)
        lanes = {"clinic": queue.clinic, "bulk": queue.bulk}
        depths = {name: lane.waiting for name, lane in lanes.items()}
        ages = {
            name: (now() - lane.oldest_at).total_seconds() if lane.oldest_at else 0
            for name, lane in lanes.items()
        }
        yield _gauges("rimscreen_jobs_waiting", "Jobs that wait for a worker.", "lane", depths)
        yield _gauges("rimscreen_oldest_job_age_seconds", "The age of the oldest that waits.", "lane", ages)
        yield GaugeMetricFamily("rimscreen_jobs_running", "Jobs that workers hold.", queue.running)
        yield GaugeMetricFamily(
            "rimscreen_jobs_failed", "Jobs that failed and are not retried.", queue.failed
        )

    def _of_the_work(self) -> Iterator[Metric]:
        yield CounterMetricFamily("rimscreen_analyses", "Analyses stored.", queries.analyses_made(self.db))
        processes = Counter({"cpu": 0, "cuda": 0})
        for worker in queries.workers(self.db):
            processes[worker.device] += worker.processes if worker.live and not worker.stalled else 0
        yield _gauges("rimscreen_worker_processes", "Worker processes that can analyse.", "device", processes)
        backup = queries.last_backup_at(self.db)
        yield GaugeMetricFamily(
            "rimscreen_last_backup_timestamp_seconds",
            "When the last whole backup ended, or 0.",
            backup.timestamp() if backup else 0,
        )


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
