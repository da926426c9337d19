"""Which sites share a numbering of patients."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.tables import Register, Site
from rimscreen.core.database import lock


def sites_sharing(site_id: int | sa.SQLColumnExpression[int]) -> sa.Select[int]:
    """The ids of the sites that use this site's register, its own among them."""
    own, other = aliased(Site), aliased(Site)
    shared = sa.select(other.id).join(own, own.register_id == other.register_id)
    return shared.where(own.id == site_id).correlate_except(own, other)


def registers_by_site(db: Session) -> dict[int, int]:
    return dict(db.execute(sa.select(Site.id, Site.register_id)).all())


def lock_registers(db: Session, site_ids: Collection[int]) -> Sequence[Register]:
    """Whoever adds or changes these sites' patients takes this lock before any other, and checks after it."""
    theirs = sa.select(Site.register_id).where(Site.id.in_(site_ids))
    while True:  # a site may move to another register while we wait
        locked = lock(db, Register, Register.id.in_(theirs))
        if set(db.scalars(theirs)) == {register.id for register in locked}:
            return locked
