"""Erase wholly"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    _mark_what_is_erased()
    _date_disposals()
    _wipe_what_was_written_since()


def _mark_what_is_erased() -> None:
    for table, wiped in (("receipt_lines", "fingerprint IS NULL"), ("manifest_rows", "base_name = ''")):
        op.add_column(table, sa.Column("erased", sa.Boolean(), nullable=False, server_default=sa.false()))
        op.execute(f"UPDATE {table} SET erased = TRUE WHERE file = '(erased)' AND {wiped}")
    op.execute("UPDATE patients SET issuer = '' WHERE erased_at IS NOT NULL")


def _date_disposals() -> None:
    op.add_column("disposals", sa.Column("due_at", sa.DateTime()))
    op.add_column("disposals", sa.Column("deleted", sa.Boolean()))
    op.execute("UPDATE disposals SET due_at = created_at, deleted = FALSE")
    with op.batch_alter_table("disposals") as disposals:
        disposals.alter_column("due_at", nullable=False)
        disposals.alter_column("deleted", nullable=False)
    op.create_index("ix_disposals_sha256", "disposals", ["sha256"])
    op.create_index("ix_disposals_due_at", "disposals", ["due_at"])


def _wipe_what_was_written_since() -> None:
    """A note could be added to a patient who had been erased."""
    theirs = "SELECT id FROM follow_ups WHERE study_id IN (SELECT id FROM studies WHERE state = 'erased')"
    op.execute(f"UPDATE follow_up_steps SET note = NULL WHERE follow_up_id IN ({theirs})")
    op.execute(
        "UPDATE mistakes SET note = NULL WHERE photograph_id IN (SELECT id FROM photographs WHERE erased)"
    )
