"""Add several roles, full names, second factors and single sign-on."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    _widen_users()
    _let_logins_lock()
    _table("login_settings", idle_minutes=sa.Integer(), second_factor=sa.Boolean())
    texts = ("label", "issuer", "client_id", "client_secret", "scopes", "groups_claim")
    _table("providers", **dict.fromkeys(texts, sa.Text()), enabled=sa.Boolean())
    once = sa.UniqueConstraint("name", name=op.f("uq_group_rules_name"))
    _table("group_rules", once, name=sa.Text(), roles=sa.JSON(), site_ids=sa.JSON())


def _table(name: str, /, *constraints: sa.Constraint, **columns: sa.types.TypeEngine[Any]) -> None:
    columns = {"id": sa.Integer(), "created_at": sa.DateTime(), **columns}
    op.create_table(
        name,
        *(sa.Column(column, kind, nullable=False) for column, kind in columns.items()),
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{name}")),
        *constraints,
        sqlite_autoincrement=name == "group_rules",
    )


def _let_logins_lock() -> None:
    """Whoever is logged in counts as active now."""
    moments = [sa.Column(name, sa.DateTime()) for name in ("active_at", "locks_at")]
    for column in moments:
        op.add_column("tokens", column)
    tokens = sa.table("tokens", sa.column("kind"), *(sa.column(one.name, sa.DateTime) for one in moments))
    now = datetime.now(UTC).replace(tzinfo=None)
    logins = tokens.update().where(tokens.c.kind == "login")
    op.execute(logins.values(active_at=now, locks_at=now + timedelta(minutes=15)))


def _widen_users() -> None:
    for name in ("full_name", "totp_secret", "issuer", "subject"):
        op.add_column("users", sa.Column(name, sa.Text()))
    op.add_column("users", sa.Column("totp_step", sa.Integer()))
    op.add_column("users", sa.Column("makes_tokens", sa.Boolean()))
    op.add_column("users", sa.Column("roles", sa.JSON()))
    users = sa.table(
        "users", sa.column("role"), sa.column("roles", sa.JSON), sa.column("makes_tokens", sa.Boolean)
    )
    for role in ("uploader", "grader", "senior", "manager", "admin"):
        op.execute(users.update().where(users.c.role == role).values(roles=[role], makes_tokens=False))
    with op.batch_alter_table("users") as table:
        table.alter_column("roles", existing_type=sa.JSON(), nullable=False)
        table.alter_column("makes_tokens", existing_type=sa.Boolean(), nullable=False)
        table.drop_column("role")
    op.create_index(op.f("ix_users_issuer_subject"), "users", ["issuer", "subject"], unique=True)
