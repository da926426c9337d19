"""What each event is about, and whose sites' managers may see it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.queries import is_admin
from rimscreen.accounts.tables import Membership, Site, User
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.intake import Batch, Line, ManifestRow
from rimscreen.records.tables.patients import Patient, Twins
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.trail.stored import Stored

IDS_A_QUERY = 5000

TABLES: dict[str, type[Study | Patient | Line | ManifestRow | Photograph | Change | Batch]] = {
    "study": Study,
    "patient": Patient,
    "line": Line,
    "row": ManifestRow,
    "photograph": Photograph,
    "change": Change,
    "batch": Batch,
}
# An event is about those of the first group that it names. `from_study_id` and `study_ids` name studies.
GROUPS = (("study", "patient", "line", "row"), ("photograph",), ("change",), ("batch",))

About = set[tuple[int | None, str]]  # sites and subjects


def kind_named_by(detail: str) -> str | None:
    *words, last = detail.split("_")
    return words[-1] if words and last in ("id", "ids") else None


def mentions_of(db: Session, events: Sequence[Stored]) -> dict[int, About]:
    named = {event.id: _named_by(event) for event in events}
    for its_own in named.values():
        if its_own["twins"]:
            pairs = sa.select(Twins.patient_id, Twins.other_id).where(Twins.id.in_(its_own["twins"]))
            its_own["patient"].update(number for ids in db.execute(pairs) for number in ids)
    subjects = {event.id: _subjects(event, named[event.id]) for event in events}
    sites = _sites_of(db, {subject for some in subjects.values() for subject in some})
    people = People(db)
    return {
        event.id: {
            (site_id, f"{kind} {number}")
            for kind, number in subjects[event.id]
            for site_id in sites[kind, number] or [None]
        }
        or people.concerned(event, named[event.id])
        for event in events
    }


def _named_by(event: Stored) -> dict[str | None, set[int]]:
    named: dict[str | None, set[int]] = defaultdict(set)
    for detail, value in [("study_id", event.study_id), *event.details.items()]:
        values = value if isinstance(value, list) else [value]
        named[kind_named_by(detail)].update(one for one in values if isinstance(one, int))
    return named


def _subjects(event: Stored, named: dict[str | None, set[int]]) -> list[tuple[str, int]]:
    groups = ([(kind, number) for kind in group for number in named[kind]] for group in GROUPS)
    # A receipt also shows files and manifest rows that are in no study.
    whole = [("batch", number) for number in named["batch"] if event.kind == "receipt_viewed"]
    return next(filter(None, groups), []) + whole


def _sites_of(db: Session, subjects: set[tuple[str, int]]) -> dict[tuple[str, int], set[int]]:
    """A patient is also of every site that has photographed them."""
    sites = defaultdict(set)
    for kind, table in TABLES.items():
        ids = [number for its_kind, number in subjects if its_kind == kind]
        for start in range(0, len(ids), IDS_A_QUERY):
            some = ids[start : start + IDS_A_QUERY]
            found = db.execute(sa.select(table.id, table.site_id).where(table.id.in_(some))).all()
            visits = sa.select(Study.patient_id, Study.site_id).where(Study.patient_id.in_(some))
            for number, site_id in (*found, *(db.execute(visits) if table is Patient else ())):
                sites[kind, number].add(site_id)
    return sites


class People:
    """For an event that names no patient's data, such as a login or a change of settings."""

    def __init__(self, db: Session) -> None:
        self.db = db

    def concerned(self, event: Stored, named: dict[str | None, set[int]]) -> About:
        if named["user"]:
            return {
                (site_id, f"user {user_id}")
                for user_id in named["user"]
                for site_id in self._sites[user_id] | named["site"] or [None]
            }
        if event.actor == "visitor":
            return set()
        site_ids = named["site"] or (self._sites[event.actor_id] if event.actor_id else self._all_sites)
        return {(site_id, "") for site_id in site_ids}

    @cached_property
    def _all_sites(self) -> set[int]:
        return set(self.db.scalars(sa.select(Site.id)))

    @cached_property
    def _sites(self) -> dict[int, set[int]]:
        sites = defaultdict(set)
        for user_id, site_id in self.db.execute(sa.select(Membership.user_id, Membership.site_id)):
            sites[user_id].add(site_id)
        for user_id in self.db.scalars(sa.select(User.id).where(is_admin())):
            sites[user_id] = self._all_sites
        return sites
