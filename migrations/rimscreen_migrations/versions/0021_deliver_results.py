"""Deliver results to destinations."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    _add_publications()
    _add_destinations()
    with op.batch_alter_table("jobs") as jobs:
        for column, parent in (("destination_id", "destinations"), ("study_id", "studies")):
            jobs.add_column(sa.Column(column, sa.Integer()))
            jobs.create_foreign_key(op.f(f"fk_jobs_{column}"), parent, [column], ["id"])
    some = sa.text("destination_id IS NOT NULL")
    op.create_index(
        "ix_jobs_study_id_destination_id",
        "jobs",
        ["study_id", "destination_id"],
        sqlite_where=some,
        postgresql_where=some,
    )


def _add_publications() -> None:
    _create(
        "publications",
        sa.Column("uuid", sa.Text(), nullable=False),
        _reference("publications", "study_id", "studies"),
        _reference("publications", "patient_id", "patients"),
        sa.Column("identifier", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("name_components", sa.Text()),
        sa.Column("birth_date", sa.Date()),
        sa.Column("sex", sa.Text()),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.UniqueConstraint("uuid", name=op.f("uq_publications_uuid")),
    )
    for columns in (["study_id"], ["patient_id"], ["changed_at", "id"]):
        op.create_index(f"ix_publications_{'_'.join(columns)}", "publications", columns)
    _create("unpublished_studies", sa.Column("study_id", sa.Integer(), nullable=False))
    op.execute(
        """
        INSERT INTO unpublished_studies (created_at, study_id)
        SELECT created_at, id FROM studies
        WHERE outcome IS NOT NULL AND patient_id IS NOT NULL AND state != 'erased' ORDER BY id DESC
        """
    )


def _add_destinations() -> None:
    _create(
        "destinations",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "kind", "url")),
        *(
            sa.Column(name, sa.Text())
            for name in ("user_name", "secret", "token_url", "authority", "id_system", "fault")
        ),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("rests_until", sa.DateTime()),
        sa.Column("removed_at", sa.DateTime()),
    )
    _create(
        "destination_sites",
        _reference("destination_sites", "destination_id", "destinations"),
        _reference("destination_sites", "site_id", "sites"),
        sa.UniqueConstraint(
            "destination_id", "site_id", name=op.f("uq_destination_sites_destination_id_site_id")
        ),
    )
    _create(
        "deliveries",
        _reference("deliveries", "publication_id", "publications"),
        _reference("deliveries", "destination_id", "destinations"),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("delivered_at", sa.DateTime()),
        sa.Column("objects", sa.JSON(), nullable=False),
        sa.UniqueConstraint(
            "publication_id", "destination_id", name=op.f("uq_deliveries_publication_id_destination_id")
        ),
    )
    op.create_index(
        "ix_deliveries_destination_id_delivered_at", "deliveries", ["destination_id", "delivered_at"]
    )


def _create(table: str, *parts: Any) -> None:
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
