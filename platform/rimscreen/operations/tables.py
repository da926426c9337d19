from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from rimscreen.core.database import Table


class WorkerPool(Table):
    """A pool of processes. It removes its row when it stops, so a silent one has died or is cut off."""

    __tablename__ = "workers"

    key: Mapped[str] = mapped_column(unique=True)  # its own, since SQLite uses an id again
    host: Mapped[str]
    device: Mapped[str]
    model: Mapped[str]
    processes: Mapped[int]
    seen_at: Mapped[datetime]
    stalled: Mapped[bool] = mapped_column(default=False)  # alive, but unable to analyse
    fault: Mapped[str | None]  # why it last stalled
    fault_at: Mapped[datetime | None]
