"""Add reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "protocols",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sample_rate", sa.Double(), nullable=False),
        sa.Column("model_first", sa.Boolean(), nullable=False),
        sa.Column("triage_risk", sa.Double(), nullable=False),
        sa.Column("deadline_days", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_protocols_author_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_protocols")),
    )
    op.create_table(
        "gradings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("round_number", sa.Integer(), nullable=False),
        sa.Column("analysis_ids", sa.JSON(), nullable=False),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("model_first", sa.Boolean(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("waits", sa.Boolean(), nullable=False),
        sa.Column("closed_at", sa.DateTime(), nullable=True),
        sa.Column("doubtful", sa.Boolean(), nullable=False),
        sa.Column("sample_rate", sa.Double(), nullable=False),
        sa.Column("sampled", sa.Boolean(), nullable=False),
        sa.Column("first_chance", sa.Double(), nullable=False),
        sa.Column("second_chance", sa.Double(), nullable=True),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("turn_at", sa.DateTime(), nullable=False),
        sa.Column("leased_until", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_gradings_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_gradings")),
        sa.UniqueConstraint("study_id", "round_number", name=op.f("uq_gradings_study_id_round_number")),
    )
    with op.batch_alter_table("gradings", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_gradings_stage_turn_at"), ["stage", "turn_at"], unique=False)
        batch_op.create_index(batch_op.f("ix_gradings_waits_due_at"), ["waits", "due_at"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_gradings_waits_urgent_turn_at"), ["waits", "urgent", "turn_at"], unique=False
        )

    op.create_table(
        "score_sightings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name=op.f("fk_score_sightings_photograph_id")
        ),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_score_sightings_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_score_sightings")),
    )
    with op.batch_alter_table("score_sightings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_score_sightings_photograph_id_user_id"), ["photograph_id", "user_id"], unique=False
        )

    op.create_table(
        "grade_sightings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("grading_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["grading_id"], ["gradings.id"], name=op.f("fk_grade_sightings_grading_id")),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_grade_sightings_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_grade_sightings")),
    )
    with op.batch_alter_table("grade_sightings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_grade_sightings_user_id_grading_id"), ["user_id", "grading_id"], unique=False
        )

    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("grading_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("grader_id", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("model_first", sa.Boolean(), nullable=False),
        sa.Column("assisted", sa.Boolean(), nullable=False),
        sa.Column("impression", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("impression_seconds", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["grader_id"], ["users.id"], name=op.f("fk_reviews_grader_id")),
        sa.ForeignKeyConstraint(["grading_id"], ["gradings.id"], name=op.f("fk_reviews_grading_id")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_reviews_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reviews")),
    )
    with op.batch_alter_table("reviews", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_reviews_grader_id_ended_at"), ["grader_id", "ended_at"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_reviews_grading_id_grader_id"), ["grading_id", "grader_id"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_reviews_study_id"), ["study_id"], unique=False)
        batch_op.create_index(
            "uq_reviews_open",
            ["grading_id"],
            unique=True,
            sqlite_where=sa.text("state = 'open'"),
            postgresql_where=sa.text("state = 'open'"),
        )

    op.create_table(
        "corrections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("review_id", sa.Integer(), nullable=False),
        sa.Column("grader_id", sa.Integer(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("analysis_id", sa.Integer(), nullable=True),
        sa.Column("turned", sa.Boolean(), nullable=False),
        sa.Column("outlines", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("vcdr", sa.Double(), nullable=True),
        sa.Column("suggestion", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["analysis_id"], ["analyses.id"], name=op.f("fk_corrections_analysis_id")),
        sa.ForeignKeyConstraint(["grader_id"], ["users.id"], name=op.f("fk_corrections_grader_id")),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name=op.f("fk_corrections_photograph_id")
        ),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name=op.f("fk_corrections_review_id")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_corrections_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_corrections")),
    )
    with op.batch_alter_table("corrections", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_corrections_photograph_id"), ["photograph_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_corrections_study_id"), ["study_id"], unique=False)

    op.create_table(
        "flags",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("review_id", sa.Integer(), nullable=False),
        sa.Column("causes", sa.JSON(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("settled_at", sa.DateTime(), nullable=True),
        sa.Column("settled_by_id", sa.Integer(), nullable=True),
        sa.Column("action", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name=op.f("fk_flags_review_id")),
        sa.ForeignKeyConstraint(["settled_by_id"], ["users.id"], name=op.f("fk_flags_settled_by_id")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_flags_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flags")),
    )
    with op.batch_alter_table("flags", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flags_review_id"), ["review_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_flags_settled_at"), ["settled_at"], unique=False)
        batch_op.create_index(batch_op.f("ix_flags_study_id"), ["study_id"], unique=False)

    op.create_table(
        "grades",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("grading_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("review_id", sa.Integer(), nullable=True),
        sa.Column("grader_id", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("analysis_ids", sa.JSON(), nullable=False),
        sa.Column("assisted", sa.Boolean(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("impression_seconds", sa.Double(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["grader_id"], ["users.id"], name=op.f("fk_grades_grader_id")),
        sa.ForeignKeyConstraint(["grading_id"], ["gradings.id"], name=op.f("fk_grades_grading_id")),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name=op.f("fk_grades_review_id")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_grades_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_grades")),
        sa.UniqueConstraint("review_id", name=op.f("uq_grades_review_id")),
    )
    with op.batch_alter_table("grades", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_grades_grader_id"), ["grader_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_grades_grading_id_grader_id"), ["grading_id", "grader_id"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_grades_study_id"), ["study_id"], unique=False)

    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("grading_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("grade_id", sa.Integer(), nullable=True),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["grade_id"], ["grades.id"], name=op.f("fk_decisions_grade_id")),
        sa.ForeignKeyConstraint(["grading_id"], ["gradings.id"], name=op.f("fk_decisions_grading_id")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_decisions_study_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
    )
    with op.batch_alter_table("decisions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_decisions_grading_id"), ["grading_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_decisions_study_id"), ["study_id"], unique=False)

    op.create_table(
        "eye_grades",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("grade_id", sa.Integer(), nullable=False),
        sa.Column("eye", sa.Text(), nullable=False),
        sa.Column("impression", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["grade_id"], ["grades.id"], name=op.f("fk_eye_grades_grade_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_eye_grades")),
        sa.UniqueConstraint("grade_id", "eye", name=op.f("uq_eye_grades_grade_id_eye")),
    )
