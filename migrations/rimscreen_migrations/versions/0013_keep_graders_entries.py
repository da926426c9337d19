"""Keep graders' drafts, and what they entered for each eye of a flag"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "drafts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("review_id", sa.Integer(), nullable=False),
        sa.Column("entry", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name=op.f("fk_drafts_review_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_drafts")),
        sa.UniqueConstraint("review_id", name=op.f("uq_drafts_review_id")),
    )
    op.create_table(
        "flag_eyes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("flag_id", sa.Integer(), nullable=False),
        sa.Column("eye", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("photograph_ids", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["flag_id"], ["flags.id"], name=op.f("fk_flag_eyes_flag_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flag_eyes")),
        sa.UniqueConstraint("flag_id", "eye", name=op.f("uq_flag_eyes_flag_id_eye")),
    )
    for table, column in (("flags", "late"), ("corrections", "overrules")):
        op.add_column(table, sa.Column(column, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE flags SET late = true "
        "WHERE NOT EXISTS (SELECT 1 FROM grades WHERE review_id = flags.review_id)"
    )
    # A flag that came with a grade has that grade's eyes. Those of an earlier late entry were never kept.
    op.execute(
        "INSERT INTO flag_eyes (created_at, flag_id, eye, verdict, reason, findings, photograph_ids) "
        "SELECT flags.created_at, flags.id, eye, verdict, reason, findings, '[]' FROM flags "
        "JOIN grades ON grades.review_id = flags.review_id "
        "JOIN eye_grades ON eye_grades.grade_id = grades.id ORDER BY flags.id, eye_grades.id"
    )
