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
    "batch_cancelled",
    "date_order_set",
    "held_listed",
    "held_settled",
    "manifest_read",
    # patients
    "change_undone",
    "eye_reported_absent",
    "mistake_reported",
    "mistake_settled",
    "patient_erased",
    "patient_viewed",
    "patients_merged",
    "photograph_moved",
    # review
    "corrections_exported",
    "eye_changed",
    "flag_raised",
    "flag_settled",
    "grade_given",
    "impression_given",
    "outcome_amended",
    "outcome_set",
    "outlines_corrected",
    "protocol_changed",
    "review_released",
    "review_skipped",
    "review_started",
    "review_viewed",
    # analysis
    "jobs_retried",
    "rescore_started",
    "analysis_failed",
    "photograph_analysed",
    "photograph_refused",
    # reports
    "export_downloaded",
    "export_started",
    "report_issued",
    "report_viewed",
    "study_report_printed",
    # backups
    "backup_made",
    "backup_restored",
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
