"""Events as they are stored, read so that nothing done to one can stop a seal or a check."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from rimscreen.audit import digests
from rimscreen.audit.tables import Event

# The time and the details are not decoded by their types, whose errors would not say which event.
COLUMNS = (
    Event.id,
    sa.type_coerce(Event.created_at, sa.Text),
    Event.kind,
    Event.actor,
    Event.actor_id,
    Event.study_id,
    sa.cast(Event.details, sa.Text),
)


class Stored(NamedTuple):
    id: int
    created_at: datetime
    kind: str
    actor: str
    actor_id: int | None
    study_id: int | None
    details: dict[str, Any]
    digest: str


def decode(columns: Sequence[Any]) -> Stored | None:
    """None if it is missing, or no longer reads as an event."""
    event_id, at, kind, actor, actor_id, study_id, details = columns
    try:
        at = datetime.fromisoformat(str(at)).replace(tzinfo=UTC)
        content = at, kind, actor, actor_id, study_id, json.loads(details)
        return Stored(event_id, *content, digests.of_event(*content))
    except (TypeError, ValueError):
        return None
