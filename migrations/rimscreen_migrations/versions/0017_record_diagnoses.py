"""Record the hospital's diagnoses, and the programme's time zone."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "zone_settings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_zone_settings")),
    )
    op.create_table(
        "diagnoses",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("follow_up_id", sa.Integer(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=False),
        sa.Column("eye", sa.Text(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("replaced_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_diagnoses_author_id")),
        sa.ForeignKeyConstraint(["follow_up_id"], ["follow_ups.id"], name=op.f("fk_diagnoses_follow_up_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_diagnoses")),
    )
    op.create_index(op.f("ix_diagnoses_follow_up_id"), "diagnoses", ["follow_up_id"])
    op.add_column("follow_ups", sa.Column("attended_on", sa.Date(), nullable=True))
    op.execute(
        """UPDATE follow_ups SET attended_on = (
            SELECT day FROM follow_up_steps WHERE follow_up_id = follow_ups.id AND step = 'attended'
            ORDER BY id DESC LIMIT 1
        ) WHERE state = 'attended'"""
    )
    # An urgent referral is chased after 14 days, where it had the routine 90.
    sooner = {
        "sqlite": "date(substr(due_at, 1, 10), '-76 days') || substr(due_at, 11)",
        "postgresql": "due_at - interval '76 days'",
    }[op.get_bind().dialect.name]
    op.execute(f"UPDATE follow_ups SET due_at = {sooner} WHERE track = 'referral' AND priority = 'urgent'")
