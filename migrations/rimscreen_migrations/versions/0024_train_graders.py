"""Add test sets and trainees."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("users", sa.Column("trainee", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("users", sa.Column("signed_off_at", sa.DateTime()))
    op.add_column(
        "gradings", sa.Column("supervised", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    _create(
        "test_sets",
        {"author_id": "users"},
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("site_ids", sa.JSON(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
    )
    _create(
        "test_cases",
        {"set_id": "test_sets", "study_id": "studies"},
        sa.Column("note", sa.Text(), nullable=False),
        sa.UniqueConstraint("set_id", "study_id", name=op.f("uq_test_cases_set_id_study_id")),
        sqlite_autoincrement=True,
    )
    _create(
        "test_eyes",
        {"case_id": "test_cases", "photograph_id": "photographs"},
        sa.Column("eye", sa.Text(), nullable=False),
        sa.Column("agreed", sa.Text(), nullable=False),
        sa.UniqueConstraint("case_id", "eye", name=op.f("uq_test_eyes_case_id_eye")),
    )
    _create(
        "attempts",
        {"set_id": "test_sets", "grader_id": "users"},
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("finished_at", sa.DateTime()),
        sa.UniqueConstraint(
            "grader_id", "set_id", "number", name=op.f("uq_attempts_grader_id_set_id_number")
        ),
    )
    _create(
        "attempt_answers",
        {"attempt_id": "attempts", "case_id": "test_cases"},
        sa.Column("eyes", sa.JSON(none_as_null=True)),
        sa.UniqueConstraint("attempt_id", "case_id", name=op.f("uq_attempt_answers_attempt_id_case_id")),
        sqlite_autoincrement=True,
    )


def _create(table: str, parents: dict[str, str], *others: sa.schema.SchemaItem, **options: Any) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *(
            sa.Column(
                name,
                sa.Integer(),
                sa.ForeignKey(f"{parent}.id", name=op.f(f"fk_{table}_{name}")),
                nullable=False,
            )
            for name, parent in parents.items()
        ),
        *others,
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{table}")),
        **options,
    )
