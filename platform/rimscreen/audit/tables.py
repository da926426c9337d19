from typing import Any, Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.database import Table

EventKind = Literal[
    # accounts
    "logged_in",
    "logged_out",
    "login_failed",
    "password_set",
    "site_added",
    "token_added",
    "tokens_revoked",
    "user_added",
    "user_changed",
    "user_invited",
    # intake
    "batch_closed",
    "batch_opened",
    "file_received",
    "receipt_viewed",
    # analysis
    "analysis_failed",
    "photograph_analysed",
    "photograph_refused",
    # studies
    "round_started",
    "studies_listed",
    "study_viewed",
]


class Event(Table):
    """Something that happened. It holds ids, never names."""

    __tablename__ = "events"

    kind: Mapped[EventKind]
    actor: Mapped[str]  # "user", or the part of the system that acted
    actor_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    # No foreign key: the trail outlives what it tells of.
    study_id: Mapped[int | None] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
