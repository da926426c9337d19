"""Doing delivery jobs.

A courier serves one destination, in a thread of its own, so that an archive that hangs holds up neither
another destination nor the analyses of its process.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.core import jobs
from rimscreen.core.clock import Horizon, pull_back
from rimscreen.core.database import lock, now
from rimscreen.core.programme import Programme
from rimscreen.deliveries.faults import NotTaken, Unreachable
from rimscreen.records.published import Published
from rimscreen.records.tables.deliveries import (
    Delivery,
    DeliveryJob,
    Publication,
    ResultDestination,
    free_destinations,
)
from rimscreen.records.tables.studies import Study

LONGEST_REST = jobs.LEASE  # of a destination that cannot be reached, so that it soon has its results again
SECONDS_TO_STOP = 5

log = logging.getLogger(__name__)


class ResultParcel(Protocol):
    """What one destination is to be sent of one publication."""

    @property
    def objects(self) -> dict[str, Any]: ...
    @property
    def empty(self) -> bool: ...
    def pack(self, programme: Programme, db: Session, study: Study) -> None: ...
    def address(self) -> None: ...
    def send(self) -> None: ...


Packer = Callable[[Publication, dict[str, Any]], ResultParcel]


def dispatch(programme: Programme, stopping: Callable[[], bool] = lambda: False) -> list["Courier"]:
    """Starts a courier for each destination that is free and has something due."""
    with programme.database.read() as db:
        free = db.scalars(free_destinations()).all()
    started = []
    for destination_id in free:
        if (courier := Courier(programme, destination_id, stopping)).claim():
            courier.start()
            started.append(courier)
    return started


def recall() -> None:
    """Before the process ends. A job that is cut short is sent again, with the same identifiers."""
    for courier in [one for one in threading.enumerate() if isinstance(one, Courier)]:
        courier.join(SECONDS_TO_STOP)
        if lease := courier.lease:
            jobs.give_back(courier.database, lease.token)


def sweep(programme: Programme) -> None:
    pull_back(programme.database, Horizon(ResultDestination.rests_until, LONGEST_REST))
    jobs.sweep(programme.database, DeliveryJob)


class Courier(threading.Thread):
    def __init__(self, programme: Programme, destination_id: int, stopping: Callable[[], bool]) -> None:
        super().__init__(daemon=True)
        self.programme, self.database, self.stopping = programme, programme.database, stopping
        self.destination_id = destination_id
        self.its_own = DeliveryJob.destination_id == destination_id
        self.lease: jobs.Lease | None = None

    def claim(self) -> bool:
        self.lease = None
        if not self.stopping():
            with self.database.write() as db:
                self._destination(db)  # or two workers could each find it free
                self.lease = next(iter(jobs.claim(db, DeliveryJob, 1, self.its_own)), None)
        return self.lease is not None

    def run(self) -> None:
        try:
            while self.lease:
                self._attempt(self.lease)
                self.claim()
        except jobs.OUTAGES as outage:
            log.warning("Deliveries must wait: %s", outage)
            if self.lease:
                jobs.give_back(self.database, self.lease.token, back_off_up_to=jobs.LEASE)

    def _attempt(self, lease: jobs.Lease) -> None:
        fault: Exception | None = None
        try:
            with jobs.kept(self.database, lease.token):
                self._deliver(lease)
        except jobs.OUTAGES:
            raise
        except (Unreachable, NotTaken) as error:
            log.warning(
                "Job %d did not reach destination %d (%s).", lease.job_id, self.destination_id, error.code
            )
            fault = error
        except Exception as error:
            log.exception("Job %d failed", lease.job_id)
            fault = error
        with self.database.write() as db:
            destination = self._destination(db)
            for job in jobs.hold(db, DeliveryJob, lease):
                self._settle(db, destination, job, fault)

    def _settle(
        self, db: Session, destination: ResultDestination, job: DeliveryJob, fault: Exception | None
    ) -> None:
        if isinstance(fault, Unreachable):
            # In time it waits longer than the rest, in case it is this result that the destination chokes on.
            jobs.back_off(job, None, 2 * LONGEST_REST)
            destination.fault = str(fault)
            destination.rests_until = min(job.not_before or now(), now() + LONGEST_REST)
        elif isinstance(fault, NotTaken):
            job.back_offs = job.back_offs if job.reason else 0  # those were an outage's
            jobs.back_off(job, str(fault))
            destination.fault = None
        elif fault:
            jobs.count_crash(db, job)
        else:
            destination.fault = None
            older = self.its_own & (DeliveryJob.study_id == job.study_id) & (DeliveryJob.id <= job.id)
            jobs.change(db, older & (DeliveryJob.state != "done"), state="done", token=None, reason=None)

    def _deliver(self, lease: jobs.Lease) -> None:
        with self.database.read() as db:
            destination = db.get_one(ResultDestination, self.destination_id)
            study = db.get_one(Study, db.get_one(DeliveryJob, lease.job_id).study_id)
            owed = self._owed(db, destination, study)
        if not owed:
            return
        self.programme.follow_zone()
        with _connected(destination) as parcel_of:
            for publication_id, objects in owed:
                with self.database.read() as db:  # which is closed while the destination is waited for
                    if (publication := db.get(Publication, publication_id)) is None:
                        return  # erased
                    parcel = parcel_of(publication, objects)
                    parcel.pack(self.programme, db, db.get_one(Study, study.id))
                parcel.address()  # before the attempt is noted, so that no withdrawal follows its refusal
                if not self._note_attempt(lease, publication, parcel):
                    return
                parcel.send()
                self._note_arrival(lease, publication, parcel)

    def _owed(
        self, db: Session, destination: ResultDestination, study: Study
    ) -> list[tuple[int, dict[str, Any]]]:
        """Withdrawals first. They go where the result went, even if its site has since been taken off."""
        sent = (Delivery.publication_id == Publication.id) & (Delivery.destination_id == destination.id)
        rows = (
            sa.select(Publication, Delivery).outerjoin(Delivery, sent).where(Publication.study_id == study.id)
        )
        has_site = any(link.site_id == study.site_id for link in destination.links)
        owed = []
        for publication, delivery in db.execute(rows):
            stands = Published.model_validate(publication.content).stands
            is_behind = delivery.version < publication.version if delivery else stands
            if is_behind and (has_site or not stands):
                owed.append((stands, publication.id, delivery.objects if delivery else {}))
        return [one[1:] for one in sorted(owed, key=lambda one: one[0])]

    def _note_attempt(self, lease: jobs.Lease, publication: Publication, parcel: ResultParcel) -> bool:
        """Whether to go on. If the result changed while it was being packed, a later job sends it."""
        with self.database.write() as db:
            version = db.scalar(sa.select(Publication.version).filter_by(id=publication.id))
            if not jobs.hold(db, DeliveryJob, lease) or version != publication.version:
                return False
            delivery = self._delivery(db, publication)
            db.add(delivery := delivery or Delivery(publication_id=publication.id))
            delivery.destination_id, delivery.objects = self.destination_id, parcel.objects
        return True

    def _note_arrival(self, lease: jobs.Lease, publication: Publication, parcel: ResultParcel) -> None:
        with self.database.write() as db:
            destination = self._destination(db)
            still_ours, delivery = jobs.hold(db, DeliveryJob, lease), self._delivery(db, publication)
            if not parcel.empty:
                ids = {"destination_id": destination.id, "version": publication.version}
                record(db, "worker", "result_delivered", publication.study_id, **ids)
            if delivery and still_ours:
                delivery.version, delivery.objects = publication.version, parcel.objects
                delivery.delivered_at = delivery.delivered_at if parcel.empty else now()
            elif delivery and not destination.removed_at:  # it came late, maybe after a newer one
                delivery.version = 0
                db.add(DeliveryJob(destination_id=destination.id, study_id=publication.study_id))

    def _destination(self, db: Session) -> ResultDestination:
        """Locked, before any of its jobs."""
        return lock(db, ResultDestination, ResultDestination.id == self.destination_id)[0]

    def _delivery(self, db: Session, publication: Publication) -> Delivery | None:
        ids = {"publication_id": publication.id, "destination_id": self.destination_id}
        return db.scalar(sa.select(Delivery).filter_by(**ids))


@contextmanager
def _connected(destination: ResultDestination) -> Iterator[Packer]:
    """The libraries are slow to import, and a worker with no such destination never needs them."""
    if destination.kind == "dicom":
        from rimscreen.deliveries.archives import link_to
        from rimscreen.deliveries.dicom_editions import ArchiveParcel

        with link_to(destination) as archive:
            yield lambda publication, objects: ArchiveParcel(archive, destination, publication, objects)
    else:
        from rimscreen.deliveries.fhir_parcels import FhirParcel
        from rimscreen.deliveries.fhir_servers import FhirLink

        with FhirLink(destination) as server:
            server.log_in()
            yield lambda publication, objects: FhirParcel(server, publication, objects)
