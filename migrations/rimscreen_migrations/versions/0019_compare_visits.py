"""Compare each visit with earlier ones."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    _create(
        "alignments",
        _reference("alignments", "photograph_id", "photographs"),
        _reference("alignments", "earlier_id", "photographs"),
        sa.Column("overlay", sa.JSON(none_as_null=True)),
        sa.Column("tried", sa.Boolean(), nullable=False),
        sa.UniqueConstraint(
            "photograph_id", "earlier_id", name=op.f("uq_alignments_photograph_id_earlier_id")
        ),
    )
    op.create_index("ix_alignments_earlier_id", "alignments", ["earlier_id"])
    _create(
        "retracings",
        _reference("retracings", "photograph_id", "photographs"),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("outlines", sa.JSON(none_as_null=True)),
        sa.UniqueConstraint("photograph_id", "model", name=op.f("uq_retracings_photograph_id_model")),
    )
    _create(
        "mismatches",
        _reference("mismatches", "study_id", "studies"),
        _reference("mismatches", "patient_id", "patients"),
        sa.Column("photograph_ids", sa.JSON(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
    )
    _index_some("mismatches", "patient_id", "ended_at IS NULL")
    with op.batch_alter_table("jobs") as jobs:
        jobs.add_column(sa.Column("compared_id", sa.Integer()))
        jobs.create_foreign_key(op.f("fk_jobs_compared_id"), "patients", ["compared_id"], ["id"])
    _index_some("jobs", "compared_id", "compared_id IS NOT NULL")
    # Everyone who has come twice, the latest first, and behind whoever comes from now on.
    op.execute(
        """
        INSERT INTO jobs (created_at, kind, compared_id, state, bulk, suspect, attempts_alone, back_offs,
                          cancelled, holds_study)
        SELECT max(created_at), 'compare', patient_id, 'waiting', TRUE, FALSE, 0, 0, FALSE, FALSE
        FROM studies WHERE state = 'ready' AND patient_id IS NOT NULL
        GROUP BY patient_id HAVING count(DISTINCT visit_date) > 1 ORDER BY max(id) DESC
        """
    )


def _create(table: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *parts,
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{table}")),
    )


def _reference(table: str, column: str, parent: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{parent}.id", name=op.f(f"fk_{table}_{column}"))
    return sa.Column(column, sa.Integer(), key, nullable=False)


def _index_some(table: str, column: str, where: str) -> None:
    some = sa.text(where)
    op.create_index(f"ix_{table}_{column}", table, [column], sqlite_where=some, postgresql_where=some)
