"""Events as an auditor reads them: users and sites by name, and patients only by number."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import may_administer, may_grade
from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event
from rimscreen.records.tables.grading import Grading
from rimscreen.trail import words
from rimscreen.trail.mentions import TABLES, kind_named_by
from rimscreen.trail.tables import Link, Mention
from rimscreen.views.shown import seen_through


class EventView(BaseModel):
    id: int
    created_at: datetime
    actor: str = Field(description="A user's name, or the part of the system that acted.")
    actor_id: int | None
    kind: str
    action: str = Field(description="The kind, in words.")
    study_id: int | None
    user: str | None = Field(description="Whom it concerns, if not its actor.")
    sites: list[str]
    details: dict[str, Any] = Field(description="Lists of ids are narrowed to your sites.")
    link: int | None = Field(description="Its place in the chain.")
    digest: str | None


def present_events(db: Session, user: User, events: Sequence[Event]) -> list[EventView]:
    ids = [event.id for event in events]
    names = dict(db.execute(sa.select(User.id, User.name)).all())
    site_names = {site.id: site.name for site in sites_of(db, user)}
    chained = sa.select(Link.event_id, Link.id, Link.digest).where(Link.event_id.in_(ids))
    links = {event_id: (number, digest) for event_id, number, digest in db.execute(chained)}
    sites, subjects = defaultdict(set), defaultdict(set)
    mentioned = sa.select(Mention.event_id, Mention.site_id, Mention.subject).where(Mention.event_id.in_(ids))
    for event_id, site_id, subject in db.execute(mentioned):
        if site_id in site_names:
            sites[event_id].add(site_names[site_id])
            subjects[event_id].add(subject)
    # That an open round has a grade or a flag is masked from whoever may yet grade it blind.
    graded = [event.study_id for event in events if event.kind in ("grade_given", "flag_raised")]
    if graded and may_grade(user):
        open_rounds = sa.select(Grading.id).where(Grading.study_id.in_(graded), Grading.waits)
        seen_through(db).grading_ids.update(db.scalars(open_rounds))
    return [
        EventView(
            id=event.id,
            created_at=event.created_at,
            actor=names[event.actor_id] if event.actor_id else words.ACTORS.get(event.actor, event.actor),
            actor_id=event.actor_id,
            kind=event.kind,
            action=words.action(event.kind),
            study_id=event.study_id,
            user=names.get(event.details.get("user_id", 0)),
            sites=sorted(sites[event.id]),
            details=event.details if may_administer(user) else _narrowed(event.details, subjects[event.id]),
            link=links.get(event.id, (None, None))[0],
            digest=links.get(event.id, (None, None))[1],
        )
        for event in events
    ]


def _narrowed(details: dict[str, Any], subjects: set[str]) -> dict[str, Any]:
    """One view may have shown several sites' patients."""
    return {
        name: [one for one in value if f"{kind_named_by(name)} {one}" in subjects]
        if isinstance(value, list) and kind_named_by(name) in TABLES
        else value
        for name, value in details.items()
    }
