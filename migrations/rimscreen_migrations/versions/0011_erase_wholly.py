"""Erase wholly"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    _mark_what_is_erased()


def _mark_what_is_erased() -> None:
    for table, wiped in (("receipt_lines", "fingerprint IS NULL"), ("manifest_rows", "base_name = ''")):
        op.add_column(table, sa.Column("erased", sa.Boolean(), nullable=False, server_default=sa.false()))
        op.execute(f"UPDATE {table} SET erased = TRUE WHERE file = '(erased)' AND {wiped}")
    op.execute("UPDATE patients SET issuer = '' WHERE erased_at IS NOT NULL")
