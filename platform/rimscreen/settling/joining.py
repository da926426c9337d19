"""Moving a site into another's register. Records with one id are then merged, or listed if they disagree."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import site_for
from rimscreen.accounts.registers import lock_registers, sites_sharing
from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import Database
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records import register
from rimscreen.records.people import compare, disagreements
from rimscreen.records.tables.patients import Patient, Twins
from rimscreen.records.twins import pair
from rimscreen.settling.entries import Join
from rimscreen.settling.merging import merge

SECONDS_OF_MERGING = 2  # in one go; the sweeper goes on from there

# unchecked: they have no name or birth date to compare. parted: a manager has said that they are two people.
Likeness = Literal["agree", "unchecked", "disagree", "parted"]


@dataclass(frozen=True)
class Overlap:
    moving: list[Site]  # the site, and any that already share its register
    staying: list[Site]
    patients: int  # at the moving sites
    pairs: dict[tuple[int, int], Likeness]

    @property
    def counts(self) -> Counter[Likeness]:
        return Counter(self.pairs.values())

    @property
    def facts(self) -> Facts:
        return {
            "the list of sites": ", ".join(site.name for site in (*self.moving, *self.staying)),
            "the number to merge": str(self.counts["agree"] + self.counts["unchecked"]),
        }


def sites_in(db: Session, user: User, asked: Join) -> tuple[Site, Site]:
    return site_for(db, user, asked.site), site_for(db, user, asked.register_of)


def overlap_of(db: Session, site: Site, other: Site) -> Overlap:
    moving, staying = (
        list(db.scalars(sa.select(Site).where(Site.id.in_(sites_sharing(one.id))).order_by(Site.id)))
        for one in (site, other)
    )
    if other in moving:
        raise Conflict(f"{site.name} and {other.name} already share a register.")
    here, there = (
        Patient.site_id.in_([one.id for one in sites]) & Patient.erased_at.is_(None)
        for sites in (moving, staying)
    )
    ours, theirs = _sharing_keys(db, here, there), _sharing_keys(db, there, here)
    parted = set(db.execute(sa.select(Twins.patient_id, Twins.other_id).where(Twins.parted_at.is_not(None))))
    pairs: dict[tuple[int, int], Likeness] = {}
    for key in ours.keys() & theirs.keys():
        people = register.survivors(db, [*ours[key], *theirs[key]])
        for one, two in product(register.survivors(db, ours[key]), register.survivors(db, theirs[key])):
            if one != two:
                ids = pair(one, two)
                pairs[ids] = (
                    "parted" if ids in parted else "disagree" if len(people) > 2 else _verdict(one, two)
                )
    count = sa.select(sa.func.count(Patient.id)).where(here, Patient.merged_into_id.is_(None))
    return Overlap(moving, staying, db.scalars(count).one(), pairs)


def join_register(database: Database, user: User, asked: Join, seen: Facts | None) -> Overlap:
    with database.write() as db:
        site, other = sites_in(db, user, asked)
        lock_registers(db, [site.id, other.id])
        db.expire_all()  # either may have moved while we waited
        overlap = overlap_of(db, site, other)
        require_unchanged(seen, overlap.facts)
        for one in overlap.moving:
            one.register_id = overlap.staying[0].register_id
        known = {(one.patient_id, one.other_id): one for one in db.scalars(sa.select(Twins))}
        for ids, verdict in overlap.pairs.items():
            twins = known.get(ids) or Twins(patient_id=ids[0], other_id=ids[1])
            twins.merge_by_id = user.id if verdict in ("agree", "unchecked") else None
            db.add(twins)
        site_ids = [one.id for one in (*overlap.moving, *overlap.staying)]
        record(db, user, "registers_joined", None, site_ids=site_ids, pairs=len(overlap.pairs))
    merge_agreed(database)
    return overlap


def sweep(programme: Programme) -> None:
    merge_agreed(programme.database)


def merge_agreed(database: Database) -> None:
    """A pair to each transaction, so that nobody is shut out. Until its turn, a file for its id is held."""
    deadline, due = time.monotonic() + SECONDS_OF_MERGING, Twins.merge_by_id.is_not(None)
    while time.monotonic() < deadline:
        with database.read() as db:
            if (twins_id := db.scalar(sa.select(Twins.id).where(due).limit(1))) is None:
                return
        with database.write() as db:
            _merge_pair(db, db.get_one(Twins, twins_id))


def _merge_pair(db: Session, twins: Twins) -> None:
    try:
        register.lock_patient(db, twins.patient, twins.other)
    except Conflict:  # one has been merged or erased meanwhile
        twins.merge_by_id = None
        return
    db.refresh(twins)
    if twins.merge_by_id and not disagreements(twins.patient, twins.other):
        merge(db, db.get_one(User, twins.merge_by_id), twins.patient, twins.other)
    twins.merge_by_id = None


def _sharing_keys(
    db: Session, these: sa.ColumnElement[bool], those: sa.ColumnElement[bool]
) -> dict[str, list[Patient]]:
    shared = sa.select(Patient.key).where(those).correlate(None)
    by_key = defaultdict(list)
    for patient in db.scalars(sa.select(Patient).where(these, Patient.key.in_(shared))):
        by_key[patient.key].append(patient)
    return by_key


def _verdict(one: Patient, other: Patient) -> Likeness:
    agree = compare(one, other)
    return "disagree" if not all(agree.values()) else "agree" if agree.keys() - {"issuer"} else "unchecked"
