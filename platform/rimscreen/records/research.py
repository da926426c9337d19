"""Whose data may serve anything but their own care: research, test sets and fitting a model."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.core.database import Table, now
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study


def _opted_out() -> sa.CTE:
    """The choice stays on the record that it was made on, and so outlasts a merge and its undoing."""
    own, kept = aliased(Patient), aliased(Patient)
    first = sa.select(own.id, own.merged_into_id).where(own.research_opt_out).cte("opted_out", recursive=True)
    return first.union_all(sa.select(kept.id, kept.merged_into_id).where(kept.id == first.c.merged_into_id))


_OPTED_OUT = sa.select(_opted_out().c.id)

# The condition on `Study` that every such query must have.
MAY_SERVE_RESEARCH = Study.patient_id.is_(None) | Study.patient_id.not_in(_OPTED_OUT)
# Of a record that was merged away, too.
HAS_OPTED_OUT = Patient.id.in_(_OPTED_OUT) | Patient.merged_into_id.in_(_OPTED_OUT)


def has_opted_out(db: Session, patient_id: int) -> bool:
    return db.scalar(_OPTED_OUT.where(_OPTED_OUT.selected_columns.id == patient_id).limit(1)) is not None


def heed_opt_outs(db: Session, which: sa.ColumnElement[bool]) -> None:
    """Once these studies, or their photographs, may have become those of someone who has opted out."""
    end_exports(db, set(db.scalars(sa.select(Study.site_id).where(which, ~MAY_SERVE_RESEARCH))))


def end_exports(db: Session, site_ids: Collection[int]) -> None:
    """Those that hold these sites, written or not, cannot be had from now on. Their sweep deletes them."""
    if not site_ids:
        return
    exports = Table.metadata.tables["exports"]  # by name, since reports are a layer above
    live = db.execute(sa.select(exports.c.id, exports.c.site_ids).where(exports.c.expires_at > now()))
    ids = [export_id for export_id, its_sites in live if set(site_ids).intersection(its_sites)]
    db.execute(sa.update(exports).where(exports.c.id.in_(ids)).values(expires_at=now()))
