import json
from typing import Literal

from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.audit import digests
from rimscreen.audit.tables import Event, EventKind, Unsealed
from rimscreen.core.database import now

Actor = User | Literal["command_line", "dicom", "provider", "sweeper", "visitor", "worker"]


def record(
    db: Session, actor: Actor, kind: EventKind, study_id: int | None = None, **details: object
) -> None:
    """Adds an event to the caller's transaction, so that it commits with what it tells of.

    A search finds it by the details that `mentions.py` knows, such as `study_ids` and `site_ids`.
    """
    name, actor_id = ("user", actor.id) if isinstance(actor, User) else (actor, None)
    at, stored = now(), json.loads(json.dumps(details))  # hashed as it will be read back
    event = Event(created_at=at, kind=kind, actor=name, actor_id=actor_id, study_id=study_id, details=stored)
    db.add(Unsealed(event=event, digest=digests.of_event(at, kind, name, actor_id, study_id, stored)))
