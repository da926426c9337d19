"""Let a manifest name the camera."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("manifest_rows", sa.Column("camera", sa.Text(), nullable=True))
