"""Keep models, and give each upload a purpose."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    _add_purposes()
    _keep_bundles()
    _add_evidence()
    _keep_headers()
    with op.batch_alter_table("jobs") as jobs:
        jobs.add_column(sa.Column("shadowed_id", sa.Integer()))
        for name, table in [("version_id", "model_versions"), ("adaptation_id", "adaptations")]:
            jobs.add_column(sa.Column(name, sa.Integer()))
            jobs.create_foreign_key(op.f(f"fk_jobs_{name}"), table, [name], ["id"])
    some = sa.text("shadowed_id IS NOT NULL")
    op.create_index("ix_jobs_shadowed_id", "jobs", ["shadowed_id"], sqlite_where=some, postgresql_where=some)


def _add_purposes() -> None:
    for table in ("batches", "studies"):
        op.add_column(table, sa.Column("purpose", sa.Text(), nullable=False, server_default="screening"))
    op.add_column("manifest_rows", sa.Column("diagnosis", sa.Boolean()))
    with op.batch_alter_table("photographs") as photographs:
        photographs.add_column(_flag("validation"))
        photographs.drop_constraint("uq_photographs_sha256_site_id", type_="unique")
        photographs.create_unique_constraint(
            op.f("uq_photographs_sha256_site_id_validation"), ["sha256", "site_id", "validation"]
        )


def _keep_bundles() -> None:
    op.add_column("model_versions", sa.Column("state", sa.Text(), nullable=False, server_default="figures"))
    op.add_column("model_versions", sa.Column("fault", sa.Text()))
    op.add_column("model_versions", _flag("in_shadow"))
    op.add_column("model_versions", sa.Column("camera", sa.Text()))
    op.add_column("model_versions", sa.Column("fitted_on", sa.JSON(none_as_null=True)))
    _table(
        "model_choices",
        *_link("model_choices", "author_id", "users"),
        sa.Column("camera", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("reason", sa.Text(), nullable=False),
    )
    _table(
        "adaptations",
        *_link("adaptations", "author_id", "users"),
        sa.Column("camera", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("figures", sa.JSON(none_as_null=True)),
        sa.Column("candidate", sa.Text()),
        sa.Column("fault", sa.Text()),
    )


def _add_evidence() -> None:
    _table(
        "validation_cases",
        *_link("validation_cases", "photograph_id", "photographs"),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("eye", sa.Text()),
        sa.Column("glaucoma", sa.Boolean(), nullable=False),
        sa.UniqueConstraint("photograph_id", name=op.f("uq_validation_cases_photograph_id")),
    )
    _table(
        "shadow_analyses",
        *_link("shadow_analyses", "photograph_id", "photographs"),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("reading", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("risk", sa.Double()),
        sa.Column("suggestion", sa.Text()),
        sa.UniqueConstraint("photograph_id", "model", name=op.f("uq_shadow_analyses_photograph_id_model")),
    )
    _table(
        "clearances",
        sa.Column("camera", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("triage_risk", sa.Double(), nullable=False),
        sa.Column("cleared", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
    )


def _keep_headers() -> None:
    """The research exports that are stored have none of the newer columns."""
    header = (
        "patient,visit,year,age,site,outcome,decided_by,second_chance,eye,grade,findings,camera,status,model,"
        f"quality,vcdr,hcdr,cdar,{','.join(f'cdr_{direction:03}' for direction in range(0, 360, 15))},"
        "spagen_probability,rds,ssgl_vcdr,risk,suggestion"
    )
    op.add_column("exports", sa.Column("header", sa.Text()))
    op.execute(sa.table("exports", sa.column("header")).update().values(header=header))


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _link(table: str, column: str, parent: str) -> tuple[sa.Column[int], sa.ForeignKeyConstraint]:
    key = sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=op.f(f"fk_{table}_{column}"))
    return sa.Column(column, sa.Integer(), nullable=False), key


def _table(name: str, *parts: Any) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *parts,
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{name}")),
    )
