"""Record the hospital's diagnoses, and the programme's time zone."""

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    pass
