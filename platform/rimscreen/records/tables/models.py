from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table


class ModelVersion(Table):
    """What it takes to assess and draw a model's readings without its bundle. Never changed."""

    __tablename__ = "model_versions"

    name: Mapped[str] = mapped_column(unique=True)
    fitted: Mapped[dict[str, Any]]
