"""Take forms once, and show held files."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "submissions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_submissions")),
        sa.UniqueConstraint("key", name=op.f("uq_submissions_key")),
    )
    op.create_index(op.f("ix_submissions_created_at"), "submissions", ["created_at"])
    with op.batch_alter_table("jobs") as jobs:
        jobs.add_column(sa.Column("line_id", sa.Integer()))
        jobs.create_foreign_key(op.f("fk_jobs_line_id"), "receipt_lines", ["line_id"], ["id"])
    some = sa.text("line_id IS NOT NULL")
    op.create_index("ix_jobs_line_id", "jobs", ["line_id"], sqlite_where=some, postgresql_where=some)
