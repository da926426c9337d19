"""Keep models, and give each upload a purpose."""

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    pass
