"""Triggers refuse any change to `links` and `mentions`. See docs/audit.md."""

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table


class Link(Table):
    """An event's place in the chain. Ids run from 1, with no gaps."""

    __tablename__ = "links"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False, sort_order=-2)
    event_id: Mapped[int] = mapped_column(index=True)
    digest: Mapped[str]  # of the link before, the event and its mentions


class Mention(Table):
    """What an event is about, and at which site: the index for searches. It has its event's time."""

    __tablename__ = "mentions"
    __table_args__ = (Index(None, "site_id", "created_at", "event_id"),)

    event_id: Mapped[int] = mapped_column(index=True)
    site_id: Mapped[int | None]
    subject: Mapped[str] = mapped_column(index=True)  # such as "study 12"; empty for the site as a whole
