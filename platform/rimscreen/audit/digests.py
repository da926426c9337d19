"""The chain's hashes. They rest on values, not on how a database stores them, and must never change."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime

START = "0" * 64

Mentioned = tuple[int | None, str, datetime]  # site, subject and time


def of_event(
    created_at: datetime, kind: str, actor: str, actor_id: int | None, study_id: int | None, details: object
) -> str:
    return _digest([_utc(created_at), kind, actor, actor_id, study_id, details])


def of_link(before: str, event_id: int, event_digest: str, mentions: Iterable[Mentioned]) -> str:
    about = sorted((site_id or 0, subject, _utc(at)) for site_id, subject, at in mentions)
    return _digest([before, event_id, event_digest, about])


def _utc(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds")


def _digest(values: list[object]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
