"""Record examinations, and more about each patient."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "examinations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("author_id", sa.Integer(), nullable=False),
        sa.Column("first_id", sa.Integer()),
        sa.Column("taken_on", sa.Date()),
        sa.Column("replaced_at", sa.DateTime()),
        sa.Column("raised", sa.Boolean(), nullable=False),
        *(
            sa.Column(f"{side}_{name}", sa.Double() if name == "pressure" else sa.Text())
            for side in ("right", "left")
            for name in ("pressure", "method", "acuity", "field")
        ),
        sa.Column("unsided_pressure", sa.Double()),
        *(sa.Column(name, sa.Boolean()) for name in ("family_history", "known_glaucoma", "dilated")),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_examinations")),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=op.f("fk_examinations_study_id")),
        sa.ForeignKeyConstraint(["author_id"], ["users.id"], name=op.f("fk_examinations_author_id")),
    )
    op.create_index(op.f("ix_examinations_study_id"), "examinations", ["study_id"])
    for name in ("address", "language", "doctor", "doctor_address"):
        op.add_column("patients", sa.Column(name, sa.Text()))
    op.add_column("manifest_rows", sa.Column("extras", sa.JSON(none_as_null=True)))
    op.add_column("batches", sa.Column("visit_id", sa.Integer()))
    some = sa.text("visit_id IS NOT NULL")
    op.create_index("ix_batches_visit_id", "batches", ["visit_id"], sqlite_where=some, postgresql_where=some)
    op.add_column("protocols", sa.Column("pressure_limit", sa.Double(), nullable=False, server_default="24"))
