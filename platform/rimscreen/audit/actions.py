from typing import Literal

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event, EventKind

Actor = User | Literal["command_line", "sweeper", "visitor", "worker"]


def record(
    db: Session, actor: Actor, kind: EventKind, study_id: int | None = None, **details: object
) -> None:
    """Adds an event to the caller's transaction, so that it commits with what it tells of."""
    name, actor_id = ("user", actor.id) if isinstance(actor, User) else (actor, None)
    db.add(Event(kind=kind, actor=name, actor_id=actor_id, study_id=study_id, details=details))
