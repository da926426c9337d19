"""Remember which of a manifest's columns is which, and whether a batch's manifest was chosen"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "column_answers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=False),
        sa.Column("columns", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_column_answers_author_id")),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_column_answers_site_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_column_answers")),
    )
    op.create_index(op.f("ix_column_answers_site_id"), "column_answers", ["site_id"])
    op.add_column(
        "batches", sa.Column("manifest_chosen", sa.Boolean(), nullable=False, server_default=sa.false())
    )
