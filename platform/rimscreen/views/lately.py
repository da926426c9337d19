from datetime import timedelta
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now

LATELY = timedelta(minutes=10)
EVENTS_READ = 20


def was_just_shown(db: Session, user: User, its_id: int, kind_of: Literal["study", "line"] = "study") -> bool:
    """Whether one of the user's last few events is a view of that study, or of that line of a receipt."""
    last = sa.select(Event.kind, Event.study_id, Event.details).where(
        Event.actor_id == user.id, Event.created_at > now() - LATELY
    )
    return any(
        kind.endswith(("_viewed", "_listed"))
        and (its_id in details.get(f"{kind_of}_ids", ()) or (kind_of, its_id) == ("study", its_study))
        for kind, its_study, details in db.execute(last.order_by(Event.created_at.desc()).limit(EVENTS_READ))
    )
