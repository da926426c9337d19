from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now

LATELY = timedelta(minutes=10)
EVENTS_READ = 20


def was_just_shown(db: Session, user: User, study_id: int) -> bool:
    """Whether one of the user's last few events is a view of the study."""
    last = sa.select(Event.kind, Event.study_id, Event.details).where(
        Event.actor_id == user.id, Event.created_at > now() - LATELY
    )
    return any(
        kind.endswith(("_viewed", "_listed")) and study_id in (its_study, *details.get("study_ids", ()))
        for kind, its_study, details in db.execute(last.order_by(Event.created_at.desc()).limit(EVENTS_READ))
    )
