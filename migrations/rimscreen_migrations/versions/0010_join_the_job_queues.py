"""Join the job queues"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    _give_jobs_a_kind()
    _queue_exports()
    _code_reasons()
    _let_workers_stall()


def _code_reasons() -> None:
    op.add_column("receipt_lines", sa.Column("reason_code", sa.Text()))
    op.execute(
        """
        UPDATE receipt_lines SET reason_code = CASE reason
            WHEN 'The same file was sent before, and is held.' THEN 'still_held'
            WHEN 'It was held, and a manager discarded it.' THEN 'discarded' END
        WHERE status IN ('duplicate', 'refused') AND photograph_id IS NULL
        """
    )


def _let_workers_stall() -> None:
    op.add_column("workers", sa.Column("stalled", sa.Boolean(), nullable=False, server_default=sa.false()))
    with op.batch_alter_table("workers") as workers:
        workers.alter_column("stalled", server_default=None)
        workers.add_column(sa.Column("fault", sa.Text()))
        workers.add_column(sa.Column("fault_at", sa.DateTime()))


def _give_jobs_a_kind() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text(), nullable=False, server_default="analyse"))
    op.add_column("jobs", sa.Column("back_offs", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("cancelled", sa.Boolean(), nullable=False, server_default=sa.false()))
    with op.batch_alter_table("jobs") as jobs:
        for name in ("kind", "back_offs", "cancelled"):
            jobs.alter_column(name, server_default=None)
        jobs.alter_column("photograph_id", nullable=True)
        jobs.add_column(sa.Column("not_before", sa.DateTime()))
        jobs.add_column(sa.Column("export_id", sa.Integer()))
        jobs.create_foreign_key(op.f("fk_jobs_export_id"), "exports", ["export_id"], ["id"])
        jobs.drop_index("ix_jobs_state_bulk_id")
    op.create_index("ix_jobs_state_kind_bulk_id", "jobs", ["state", "kind", "bulk", "id"])
    some = sa.text("export_id IS NOT NULL")
    op.create_index("ix_jobs_export_id", "jobs", ["export_id"], sqlite_where=some, postgresql_where=some)
    op.execute(
        "UPDATE jobs SET cancelled = TRUE WHERE state = 'failed' AND reason = 'The analysis was cancelled.'"
    )


def _queue_exports() -> None:
    # An export keeps its job until its file is deleted. An unfinished one goes on from its last part.
    op.execute(
        """
        INSERT INTO jobs (created_at, kind, export_id, state, bulk, suspect, attempts_alone, back_offs,
                          cancelled, holds_study)
        SELECT created_at, 'export', id, CASE state WHEN 'running' THEN 'waiting' ELSE state END,
               FALSE, FALSE, 0, 0, FALSE, FALSE
        FROM exports WHERE state != 'expired' ORDER BY id
        """
    )
    with op.batch_alter_table("exports") as exports:
        exports.drop_index("ix_exports_state")
        for name in ("state", "attempts", "token", "leased_until"):
            exports.drop_column(name)
