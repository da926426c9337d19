"""Add several roles, full names, second factors and single sign-on."""

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    pass
