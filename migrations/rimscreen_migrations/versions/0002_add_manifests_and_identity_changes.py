"""Add manifests and changes of identity."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "date_settings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("date_order", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_date_settings")),
    )
    op.create_table(
        "disposals",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_disposals")),
    )
    op.create_table(
        "rescores",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=True),
        sa.Column("first_date", sa.Date(), nullable=True),
        sa.Column("last_date", sa.Date(), nullable=True),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_rescores_author_id")),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("fk_rescores_batch_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rescores")),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("undone_at", sa.DateTime(), nullable=True),
        sa.Column("line_id", sa.Integer(), nullable=True),
        sa.Column("held_for", sa.Text(), nullable=True),
        sa.Column("patient_id", sa.Integer(), nullable=True),
        sa.Column("details", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_changes_author_id")),
        sa.ForeignKeyConstraint(["line_id"], ["receipt_lines.id"], name=op.f("fk_changes_line_id")),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name=op.f("fk_changes_patient_id")),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_changes_site_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changes")),
    )
    with op.batch_alter_table("changes", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_changes_line_id"), ["line_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_changes_site_id"), ["site_id"], unique=False)

    op.create_table(
        "manifest_rows",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("manifest_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("base_name", sa.Text(), nullable=False),
        sa.Column("folder_name", sa.Text(), nullable=False),
        sa.Column("patient_identifier", sa.Text(), nullable=True),
        sa.Column("patient_name", sa.Text(), nullable=True),
        sa.Column("birth_date", sa.Date(), nullable=True),
        sa.Column("visit_date", sa.Date(), nullable=True),
        sa.Column("eye", sa.Text(), nullable=True),
        sa.Column("fault", sa.Text(), nullable=True),
        sa.Column("line_id", sa.Integer(), nullable=True),
        sa.Column("exact", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("fk_manifest_rows_batch_id")),
        sa.ForeignKeyConstraint(["line_id"], ["receipt_lines.id"], name=op.f("fk_manifest_rows_line_id")),
        sa.ForeignKeyConstraint(
            ["manifest_id"], ["receipt_lines.id"], name=op.f("fk_manifest_rows_manifest_id")
        ),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_manifest_rows_site_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_manifest_rows")),
    )
    with op.batch_alter_table("manifest_rows", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_manifest_rows_batch_id_base_name_folder_name"),
            ["batch_id", "base_name", "folder_name"],
            unique=False,
        )
        batch_op.create_index(batch_op.f("ix_manifest_rows_batch_id_id"), ["batch_id", "id"], unique=False)
        batch_op.create_index(batch_op.f("ix_manifest_rows_line_id"), ["line_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_manifest_rows_patient_identifier"), ["patient_identifier"], unique=False
        )

    op.create_table(
        "mistakes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("photograph_id", sa.Integer(), nullable=False),
        sa.Column("reporter_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("settled_at", sa.DateTime(), nullable=True),
        sa.Column("change_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["change_id"], ["changes.id"], name=op.f("fk_mistakes_change_id")),
        sa.ForeignKeyConstraint(
            ["photograph_id"], ["photographs.id"], name=op.f("fk_mistakes_photograph_id")
        ),
        sa.ForeignKeyConstraint(["reporter_id"], ["users.id"], name=op.f("fk_mistakes_reporter_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_mistakes")),
    )
    with op.batch_alter_table("mistakes", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_mistakes_photograph_id"), ["photograph_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_mistakes_settled_at"), ["settled_at"], unique=False)

    with op.batch_alter_table("batches", schema=None) as batch_op:
        batch_op.add_column(sa.Column("pattern", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("manifests", sa.Integer(), nullable=False))
        batch_op.add_column(sa.Column("cancelled", sa.Boolean(), nullable=False))
        batch_op.add_column(sa.Column("released_to", sa.Integer(), nullable=True))
        batch_op.create_index(batch_op.f("ix_batches_released_to"), ["released_to"], unique=False)

    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("holds_study", sa.Boolean(), nullable=False))
        batch_op.add_column(sa.Column("rescore_id", sa.Integer(), nullable=True))
        batch_op.create_index(
            batch_op.f("ix_jobs_rescore_id"),
            ["rescore_id"],
            unique=False,
            sqlite_where=sa.text("rescore_id IS NOT NULL"),
        )
        batch_op.create_foreign_key(batch_op.f("fk_jobs_rescore_id"), "rescores", ["rescore_id"], ["id"])

    with op.batch_alter_table("patients", schema=None) as batch_op:
        batch_op.add_column(sa.Column("folded_name", sa.Text(), nullable=False))
        batch_op.add_column(sa.Column("merged_into_id", sa.Integer(), nullable=True))
        batch_op.add_column(sa.Column("erased_at", sa.DateTime(), nullable=True))
        batch_op.create_index(batch_op.f("ix_patients_merged_into_id"), ["merged_into_id"], unique=False)
        batch_op.create_foreign_key(
            batch_op.f("fk_patients_merged_into_id"), "patients", ["merged_into_id"], ["id"]
        )

    with op.batch_alter_table("photographs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("taken_on", sa.Date(), nullable=True))
        batch_op.add_column(sa.Column("erased", sa.Boolean(), nullable=False))

    with op.batch_alter_table("receipt_lines", schema=None) as batch_op:
        batch_op.add_column(sa.Column("site_id", sa.Integer(), nullable=False))
        batch_op.add_column(sa.Column("key", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("kind", sa.Text(), nullable=False))
        batch_op.add_column(sa.Column("sha256", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("fingerprint", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("patient_identifier", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("issuer", sa.Text(), nullable=True))
        batch_op.create_index(
            batch_op.f("ix_receipt_lines_patient_identifier"), ["patient_identifier"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_receipt_lines_sha256"), ["sha256"], unique=False)
        batch_op.create_index(batch_op.f("ix_receipt_lines_status_id"), ["status", "id"], unique=False)
        batch_op.create_unique_constraint(batch_op.f("uq_receipt_lines_batch_id_key"), ["batch_id", "key"])
        batch_op.create_foreign_key(batch_op.f("fk_receipt_lines_site_id"), "sites", ["site_id"], ["id"])

    with op.batch_alter_table("studies", schema=None) as batch_op:
        batch_op.add_column(sa.Column("retake_of_id", sa.Integer(), nullable=True))
        batch_op.add_column(sa.Column("stands_alone", sa.Boolean(), nullable=False))
        batch_op.create_foreign_key(
            batch_op.f("fk_studies_retake_of_id"), "studies", ["retake_of_id"], ["id"]
        )
