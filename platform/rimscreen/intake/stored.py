"""An upload stores its object, and commits afterwards. In between, a disposal may take the same bytes."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import lock_named, now
from rimscreen.core.keys import original_key
from rimscreen.core.objects import Objects
from rimscreen.core.problems import Unavailable
from rimscreen.records.tables.changes import Disposal

DISPOSAL_KEPT_FOR = timedelta(minutes=10)  # after its object has gone


def check_still_stored(db: Session, objects: Objects, digests: Collection[str], since: datetime) -> None:
    """Call it in the transaction that will refer to them. No disposal runs until that one ends."""
    lock_named(db, "objects", alone=False)
    if now() - since < DISPOSAL_KEPT_FOR / 2:
        digests = db.scalars(sa.select(Disposal.sha256).where(Disposal.sha256.in_(digests))).all()
    if not all(objects.has(original_key(digest)) for digest in digests):
        raise Unavailable("A file was removed from the object store while it was being sent again.")
