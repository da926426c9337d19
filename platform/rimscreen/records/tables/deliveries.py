"""What other systems are told. `records/publishing.py` writes it, and the package `deliveries` sends it."""

from datetime import date, datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, aliased, mapped_column, relationship

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Table, now
from rimscreen.core.jobs import UNFINISHED, Job, Where
from rimscreen.records.tables.patients import Patient
from rimscreen_models.dicom import Sex

DestinationKind = Literal["dicom", "fhir"]


class Publication(Table):
    """A study's result as other systems know it, under one patient id.

    If the study passes to another patient or id, this one is withdrawn and another is made. Lock the study.
    """

    __tablename__ = "publications"
    __table_args__ = (Index(None, "changed_at", "id"),)

    uuid: Mapped[str] = mapped_column(unique=True)  # every identifier that is sent comes from it
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), index=True)
    # The patient as they were last published, so that a withdrawal finds the same record.
    identifier: Mapped[str]
    issuer: Mapped[str]
    name: Mapped[str | None]
    name_components: Mapped[str | None]
    birth_date: Mapped[date | None]
    sex: Mapped[Sex | None]
    content: Mapped[dict[str, Any]]  # a `published.Published`
    version: Mapped[int]  # counts every change
    changed_at: Mapped[datetime]

    patient: Mapped[Patient] = relationship()


class Unpublished(Table):
    """A study that was decided before there were publications, until a sweep has made its own."""

    __tablename__ = "unpublished_studies"

    study_id: Mapped[int]


class ResultDestination(Table):
    """An archive or a health record that results are sent to."""

    __tablename__ = "destinations"

    name: Mapped[str]
    kind: Mapped[DestinationKind]
    url: Mapped[str]  # with no password in it
    user_name: Mapped[str | None]  # or an OAuth client's id
    secret: Mapped[str | None]  # a password, a token or a client's secret; never shown
    token_url: Mapped[str | None]
    authority: Mapped[str | None]  # PEM certificates that its own must come from
    id_system: Mapped[str | None]  # the URI by which a FHIR server knows the register's patient ids
    paused: Mapped[bool] = mapped_column(default=False)
    rests_until: Mapped[datetime | None]  # after it could not be reached
    fault: Mapped[str | None]  # why it could not
    removed_at: Mapped[datetime | None]

    links: Mapped[list["DestinationSite"]] = relationship(
        cascade="all, delete-orphan", order_by="DestinationSite.site_id"
    )


class DestinationSite(Table):
    __tablename__ = "destination_sites"
    __table_args__ = (UniqueConstraint("destination_id", "site_id"),)

    destination_id: Mapped[int] = mapped_column(ForeignKey("destinations.id"))
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))

    site: Mapped[Site] = relationship(lazy="joined")


class Delivery(Table):
    """What a destination holds of a publication. It is written before anything is sent."""

    __tablename__ = "deliveries"
    __table_args__ = (
        UniqueConstraint("publication_id", "destination_id"),
        Index(None, "destination_id", "delivered_at"),
    )

    publication_id: Mapped[int] = mapped_column(ForeignKey("publications.id"))
    destination_id: Mapped[int] = mapped_column(ForeignKey("destinations.id"))
    version: Mapped[int] = mapped_column(default=0)  # the last that it confirmed
    delivered_at: Mapped[datetime | None]
    objects: Mapped[dict[str, Any]] = mapped_column(default=dict)  # those that an archive may hold


class DeliveryJob(Job):
    """To bring one destination up to date about one study. So a late one never sends an older result."""

    __mapper_args__ = {"polymorphic_identity": "deliver"}  # noqa: RUF012
    crashed = "Sending it crashed three times."

    destination_id: Mapped[int] = mapped_column(ForeignKey("destinations.id"), nullable=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), nullable=True)

    @classmethod
    def can_start(cls) -> Where:
        return cls.destination_id.in_(free_destinations())


_to_deliver = sa.text("destination_id IS NOT NULL")
Index(
    None,
    *(DeliveryJob.study_id, DeliveryJob.destination_id),
    sqlite_where=_to_deliver,
    postgresql_where=_to_deliver,
)


def is_outstanding() -> Where:
    """Of the jobs for one study and destination, the latest, unless it is done. It does the others' work."""
    later = aliased(DeliveryJob)
    alike = (later.study_id == DeliveryJob.study_id) & (later.destination_id == DeliveryJob.destination_id)
    live = sa.select(ResultDestination.id).filter_by(removed_at=None).correlate(None)
    undone = DeliveryJob.state.in_([*UNFINISHED, "failed"]) & DeliveryJob.destination_id.in_(live)
    return undone & ~sa.exists().where(alike, later.id > DeliveryJob.id)


def free_destinations() -> sa.Select[int]:
    """Each takes one study at a time, so that what is sent about a study arrives in order."""
    other = Job.metadata.tables["jobs"].alias()
    busy = sa.select(other.c.destination_id).where(other.c.state == "running", other.c.kind == "deliver")
    one = ResultDestination
    rested = one.rests_until.is_(None) | (one.rests_until <= now())
    return sa.select(one.id).where(~one.paused, one.removed_at.is_(None), rested, one.id.not_in(busy))
