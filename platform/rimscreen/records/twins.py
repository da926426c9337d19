"""Pairs of records that may be one person's."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.records.tables.patients import Patient, Twins

One, Other = aliased(Patient), aliased(Patient)


def undecided(user: User) -> sa.Select[Twins]:
    """Those that the user may see both of: at their own sites, or in one register with one of theirs."""
    first, second = at_sites_of(user, One.site_id), at_sites_of(user, Other.site_id)
    return (
        sa.select(Twins)
        .join(One, One.id == Twins.patient_id)
        .join(Other, Other.id == Twins.other_id)
        .where(Twins.parted_at.is_(None), Twins.merge_by_id.is_(None))
        .where(*(column.is_(None) for one in (One, Other) for column in (one.merged_into_id, one.erased_at)))
        .where(first & second | (first | second) & One.site_id.in_(sites_sharing(Other.site_id)))
    )


def pair(one: Patient, other: Patient) -> tuple[int, int]:
    """As `Twins` has them: the later record first."""
    return max(one.id, other.id), min(one.id, other.id)


def twins_for(db: Session, one: Patient, other: Patient) -> Twins:
    """Their row, which is added if need be."""
    ids = dict(zip(("patient_id", "other_id"), pair(one, other), strict=True))
    twins = db.scalar(sa.select(Twins).filter_by(**ids)) or Twins(**ids)
    db.add(twins)
    return twins


def twins_of(db: Session, patient: Patient) -> Iterable[tuple[Twins, Patient]]:
    """Each pair that the patient is in, with its other record."""
    theirs = sa.select(Twins).where((Twins.patient_id == patient.id) | (Twins.other_id == patient.id))
    return [(one, one.other if one.patient_id == patient.id else one.patient) for one in db.scalars(theirs)]
