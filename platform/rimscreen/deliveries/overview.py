"""Destinations as an admin sees them, and the test of one."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.core.programme import Programme
from rimscreen.deliveries import destinations
from rimscreen.deliveries.faults import Unreachable
from rimscreen.records.tables.deliveries import (
    Delivery,
    DeliveryJob,
    DestinationKind,
    ResultDestination,
    is_outstanding,
)


class DestinationView(BaseModel):
    id: int
    name: str
    kind: DestinationKind
    url: str
    sites: list[str]
    user_name: str | None
    has_password: bool
    token_url: str | None
    authority: str | None
    id_system: str | None
    paused: bool
    fault: str | None = Field(description="Why it could not be reached, the last time that it was tried.")
    waiting: int = Field(description="Studies whose latest result it lacks.")
    refused: int = Field(description="Those of them that it did not take.")
    last_delivered_at: datetime | None


class DestinationList(BaseModel):
    destinations: list[DestinationView]


class DestinationTest(BaseModel):
    ok: bool
    message: str


def present_destinations(db: Session) -> DestinationList:
    return DestinationList(destinations=[present(db, one) for one in destinations.all_destinations(db)])


def present(db: Session, one: ResultDestination) -> DestinationView:
    counts = sa.select(sa.func.count(DeliveryJob.id), sa.func.count(DeliveryJob.reason))
    waiting, refused = db.execute(counts.where(DeliveryJob.destination_id == one.id, is_outstanding())).one()
    latest = sa.select(sa.func.max(Delivery.delivered_at)).where(Delivery.destination_id == one.id)
    plain = "id", "name", "kind", "url", "user_name", "token_url", "authority", "id_system", "paused", "fault"
    return DestinationView(
        **{column: getattr(one, column) for column in plain},
        sites=[link.site.name for link in one.links],
        has_password=bool(one.secret),
        waiting=waiting,
        refused=refused,
        last_delivered_at=db.scalar(latest),
    )


def try_out(programme: Programme, name_or_id: str | int) -> DestinationTest:
    """It sends nothing about a patient."""
    with programme.database.read() as db:
        destination = destinations.get_destination(db, name_or_id)
    try:
        if destination.kind == "dicom":
            from rimscreen.deliveries.archives import try_archive  # slow to import

            return DestinationTest(ok=True, message=try_archive(destination))
        from rimscreen.deliveries.fhir_servers import try_server

        return DestinationTest(ok=True, message=try_server(destination))
    except Unreachable as fault:
        return DestinationTest(ok=False, message=str(fault))
