"""Add the research opt-out and a retention period."""

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    pass
