from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Table

SourceKind = Literal["dicom", "dicomweb", "folder"]
StrangerReason = Literal["unknown", "address", "switched_off", "called"]


class Source(Table):
    """A camera, an archive or a watched folder, which sends files with nobody at the keyboard."""

    __tablename__ = "sources"
    __table_args__ = (UniqueConstraint("kind", "name", "site_id"),)

    kind: Mapped[SourceKind]
    name: Mapped[str]  # its AE title, its token's user, or what `watch` calls its folder
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))
    address: Mapped[str | None]  # the only address or network from which its AE title may call
    enabled: Mapped[bool] = mapped_column(default=True)
    quiet_days: Mapped[int]  # with no file, before Failsafe lists it; 0 for never
    quiet_at: Mapped[datetime | None]
    heard_at: Mapped[datetime | None]  # by a file, an echo or a heartbeat
    heard_from: Mapped[str | None]
    received_at: Mapped[datetime | None]  # when its latest batch opened

    site: Mapped[Site] = relationship()


class Stranger(Table):
    """A caller that the DICOM listener turned away. Only the latest few are kept."""

    __tablename__ = "strangers"

    ae_title: Mapped[str]
    address: Mapped[str]
    called: Mapped[str]  # the AE title that it asked for
    reason: Mapped[StrangerReason]
    calls: Mapped[int]
    seen_at: Mapped[datetime]


class Listener(Table):
    """A DICOM listener's heartbeat."""

    __tablename__ = "listeners"

    host: Mapped[str]  # the machine's name
    address: Mapped[str]
    port: Mapped[int]
    tls: Mapped[bool]
    seen_at: Mapped[datetime]
