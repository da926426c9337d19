"""Add several roles, full names, second factors and single sign-on."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("users", sa.Column("full_name", sa.Text()))
    op.add_column("users", sa.Column("roles", sa.JSON()))
    users = sa.table("users", sa.column("role"), sa.column("roles", sa.JSON))
    for role in ("uploader", "grader", "senior", "manager", "admin"):
        op.execute(users.update().where(users.c.role == role).values(roles=[role]))
    with op.batch_alter_table("users") as table:
        table.alter_column("roles", existing_type=sa.JSON(), nullable=False)
        table.drop_column("role")
