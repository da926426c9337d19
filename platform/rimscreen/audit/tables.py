"""A trigger refuses any change to `events`. See docs/audit.md."""

from typing import Any, Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.core.database import Table

EventKind = Literal[
    # accounts
    "group_mapped",
    "logged_in",
    "logged_out",
    "login_failed",
    "login_rules_changed",
    "login_unlocked",
    "provider_changed",
    "provider_linked",
    "recovery_code_used",
    "recovery_codes_made",
    "second_factor_added",
    "second_factor_removed",
    "password_set",
    "site_added",
    "site_renamed",
    "token_added",
    "tokens_revoked",
    "user_added",
    "user_changed",
    "user_invited",
    "user_renamed",
    "zone_set",
    # audit
    "trail_exported",
    "trail_searched",
    # deliveries
    "deliveries_queued",
    "destination_added",
    "destination_changed",
    "destination_paused",
    "destination_removed",
    "destination_resumed",
    "result_delivered",
    "results_fetched",
    # failsafe
    "failsafe_exported",
    "failsafe_listed",
    "answers_applied",
    "answers_previewed",
    "diagnosis_recorded",
    "diagnosis_withdrawn",
    "follow_up_opened",
    "follow_up_recorded",
    "look_back_started",
    "look_back_stopped",
    "look_back_viewed",
    "row_dismissed",
    "row_restored",
    "study_put_first",
    # intake
    "batch_closed",
    "batch_opened",
    "file_deleted",
    "file_expired",
    "file_received",
    "receipt_viewed",
    "batch_cancelled",
    "date_order_set",
    "columns_named",
    "held_settled",
    "manifest_read",
    "source_added",
    "source_changed",
    # letters and routine recall
    "due_exported",
    "due_listed",
    "letterhead_changed",
    "letters_printed",
    "letters_put_back",
    "letters_repeated",
    "letters_sent",
    "letters_told",
    "letters_viewed",
    "recall_interval_changed",
    "recall_note_undone",
    "recall_noted",
    "wording_changed",
    # patients
    "change_undone",
    "examination_moved",
    "examination_recorded",
    "eye_reported_absent",
    "mismatch_found",
    "mistake_reported",
    "mistake_settled",
    "patient_added",
    "patient_edited",
    "patient_erased",
    "patient_viewed",
    "patients_merged",
    "patients_parted",
    "photograph_moved",
    "photograph_taken_out",
    "registers_joined",
    "visits_compared",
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
    # training
    "test_begun",
    "test_cases_viewed",
    "test_finished",
    "test_set_changed",
    "trainee_added",
    "trainee_signed_off",
    # analysis
    "jobs_retried",
    "rescore_started",
    "analysis_failed",
    "photograph_analysed",
    "photograph_refused",
    # models
    "adaptation_started",
    "model_added",
    "model_put_in_force",
    "shadow_started",
    "shadow_stopped",
    "triage_cleared",
    "triage_stopped",
    "validation_set_deleted",
    # reports
    "export_downloaded",
    "export_started",
    "report_issued",
    "report_viewed",
    "study_report_printed",
    # data rights
    "opt_out_set",
    "record_downloaded",
    "retention_applied",
    "retention_previewed",
    "retention_set",
    # backups
    "backup_made",
    "backup_restored",
    # studies
    "picture_viewed",
    "round_started",
    "studies_listed",
    "study_viewed",
]


class Event(Table):
    """Something that happened. It holds ids, never names."""

    __tablename__ = "events"
    __table_args__ = (
        Index(None, "created_at", "id"),
        Index(None, "actor_id", "created_at", "id"),
        Index(None, "kind", "created_at", "id"),
    )

    kind: Mapped[EventKind]
    actor: Mapped[str]  # "user", or the part of the system that acted
    actor_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    study_id: Mapped[int | None]  # no foreign key: the trail outlives what it tells of
    details: Mapped[dict[str, Any]]


class Unsealed(Table):
    """An event that waits for its link. Ids commit out of order, so no id could mark how far we are."""

    __tablename__ = "unsealed_events"

    event_id: Mapped[int]
    digest: Mapped[str]  # of the event as it was recorded

    event: Mapped[Event] = relationship(primaryjoin="foreign(Unsealed.event_id) == Event.id")
