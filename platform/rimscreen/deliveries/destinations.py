"""Setting up where results go. Only an admin, or the server's command line, does."""

import re
import ssl
from collections.abc import Sequence
from datetime import date
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field, SecretStr
from sqlalchemy.orm import Session

from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.queries import default_site, get_site, lock_settings, name_key
from rimscreen.audit.tables import EventKind
from rimscreen.core import jobs, zone
from rimscreen.core.database import lock, now, wake_after_commit
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.deliveries.addresses import FORMS, address_of
from rimscreen.deliveries.tls import trusting
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.deliveries import (
    Delivery,
    DeliveryJob,
    DestinationSite,
    Publication,
    ResultDestination,
)
from rimscreen.records.tables.studies import Study

LONGEST_URL = 2000


class DestinationEntry(Entry):
    name: str = Field(min_length=1, max_length=64)
    url: str = Field(max_length=LONGEST_URL, description=f"{FORMS}. `dicoms://` uses TLS.")
    sites: list[Annotated[str, Field(max_length=200)]] | None = Field(
        None, max_length=1000, description="Whose results it gets. For a new one, `main` by default."
    )
    user_name: str | None = Field(None, max_length=200, description="Or an OAuth client's id.")
    password: SecretStr | None = Field(
        None,
        max_length=8000,
        description="With no `user_name`, a bearer token. It is never shown. Leave it out to keep it.",
    )
    forget_password: bool = False
    token_url: str | None = Field(None, max_length=LONGEST_URL, description="For OAuth client credentials.")
    authority: str | None = Field(None, max_length=50_000, description="PEM certificates of a private CA.")
    id_system: str | None = Field(
        None, max_length=200, description="The URI by which a FHIR server knows the sites' patient ids."
    )


class EarlierResults(Entry):
    since: date = Field(description="The first day on which they were decided.")


def all_destinations(db: Session) -> Sequence[ResultDestination]:
    return db.scalars(sa.select(ResultDestination).filter_by(removed_at=None).order_by("id")).all()


def get_destination(db: Session, name_or_id: str | int) -> ResultDestination:
    for one in all_destinations(db):
        if name_or_id == one.id or (
            isinstance(name_or_id, str) and name_key(name_or_id) == name_key(one.name)
        ):
            return one
    raise NotFound("There is no such destination.")


def facts_of(name: str, url: str, sites: Sequence[str]) -> Facts:
    return {"the name": name, "the URL": url, "the choice of sites": ", ".join(sites)}


def add(db: Session, actor: Actor, entry: DestinationEntry) -> ResultDestination:
    """It gets what is decided from now on."""
    lock_settings(db)
    destination = ResultDestination(links=[])
    _set(db, destination, entry)
    db.add(destination)
    db.flush()
    _record(db, actor, "destination_added", destination)
    return destination


def change(db: Session, actor: Actor, number: int, entry: DestinationEntry, seen: Facts | None) -> None:
    destination = _lock(db, number)
    sites = [link.site.name for link in destination.links]
    require_unchanged(seen, facts_of(destination.name, destination.url, sites))
    _set(db, destination, entry)
    _try_now(db, destination)
    _record(db, actor, "destination_changed", destination)


def set_paused(db: Session, actor: Actor, number: int, paused: bool) -> None:
    """Its results wait meanwhile."""
    destination = _lock(db, number)
    if destination.paused != paused:
        destination.paused = paused
        _try_now(db, destination)
        _record(db, actor, "destination_paused" if paused else "destination_resumed", destination)


def remove(db: Session, actor: Actor, number: int) -> None:
    """What has yet to reach it never will."""
    destination = _lock(db, number)
    _record(db, actor, "destination_removed", destination)
    destination.removed_at, destination.secret, destination.links = now(), None, []
    jobs.change(db, _waiting_for(destination), state="done", token=None)


def retry(db: Session, number: int) -> None:
    _try_now(db, _lock(db, number))


def send_earlier(db: Session, actor: Actor, number: int, earlier: EarlierResults) -> int:
    """They go after today's results. One that it has already is not sent again."""
    destination = _lock(db, number)
    if not date(2000, 1, 1) <= earlier.since <= zone.today():
        raise Problem("Give a day between 2000 and today.")
    decided = sa.select(Decision.study_id).where(Decision.created_at >= zone.start_of(earlier.since))
    queued = sa.select(DeliveryJob.study_id).where(_waiting_for(destination))
    held = sa.select(Delivery.id).filter_by(destination_id=destination.id)
    held = held.where(Delivery.publication_id == Publication.id, Delivery.version == Publication.version)
    stands = Publication.content[("report", "outcome")].as_string().is_not(None)
    studies = sa.select(Study.id.label("study_id")).where(
        Study.site_id.in_([link.site_id for link in destination.links]),
        Study.outcome.is_not(None),
        Study.id.in_(decided),
        Study.id.in_(sa.select(Publication.study_id).where(stands, ~held.exists())),
        ~queued.where(DeliveryJob.study_id == Study.id).exists(),
    )
    count = db.scalars(sa.select(sa.func.count()).select_from(studies.subquery())).one()
    columns = sa.literal(destination.id).label("destination_id"), sa.true().label("bulk")
    jobs.add_many(db, DeliveryJob, studies.add_columns(*columns).order_by(Study.id))
    _record(db, actor, "deliveries_queued", destination, since=earlier.since.isoformat(), studies=count)
    return count


def _lock(db: Session, number: int) -> ResultDestination:
    lock_settings(db)
    lock(db, ResultDestination, ResultDestination.id == number)
    return get_destination(db, number)


def _record(db: Session, actor: Actor, kind: EventKind, one: ResultDestination, **more: object) -> None:
    sites = [link.site_id for link in one.links]
    record(db, actor, kind, None, destination_id=one.id, url=one.url, site_ids=sites, **more)


def _waiting_for(destination: ResultDestination) -> jobs.Where:
    return (DeliveryJob.destination_id == destination.id) & (DeliveryJob.state != "done")


def _try_now(db: Session, destination: ResultDestination) -> None:
    destination.rests_until = None
    its_own = _waiting_for(destination)
    jobs.change(db, its_own & DeliveryJob.not_before.is_not(None), not_before=None, back_offs=0)
    jobs.requeue(db, DeliveryJob, its_own)
    wake_after_commit(db, jobs.name_of(DeliveryJob))


def _set(db: Session, destination: ResultDestination, entry: DestinationEntry) -> None:
    address = address_of(entry.url)
    if destination.id and address.kind != destination.kind:
        raise Problem("An archive cannot become a FHIR server, or the reverse. Add another destination.")
    for other in all_destinations(db):
        if other is not destination and name_key(other.name) == name_key(entry.name):
            raise Conflict(f"There is already a destination called {other.name}.")
        if other is not destination and other.url == address.url and other.id_system == entry.id_system:
            raise Conflict(
                f"{other.name} has that URL already. Add the sites to it, or it gets results twice."
            )
    if address.kind == "fhir":
        _set_credentials(destination, entry)
    elif entry.user_name or entry.password or entry.token_url or entry.id_system:
        raise Problem("A user name, a password, a token URL and an id system are only for a FHIR server.")
    if entry.authority:
        try:
            trusting(entry.authority)
        except (ssl.SSLError, TypeError):
            raise Problem("The authority must be one or more certificates in PEM form.") from None
    destination.name, destination.kind, destination.url = entry.name, address.kind, address.url
    destination.authority, destination.id_system = entry.authority or None, entry.id_system or None
    if entry.sites is not None or not destination.id:
        _set_sites(db, destination, entry.sites)
    if entry.id_system and not re.fullmatch(r"[a-z][a-z0-9+.-]*:[^\s|]+", entry.id_system):
        raise Problem("The id system must be a URI, such as https://fhir.nhs.uk/Id/nhs-number.")
    if entry.id_system and len({link.site.register_id for link in destination.links}) > 1:
        raise Problem("Those sites number their patients differently, so they cannot share an id system.")


def _set_credentials(destination: ResultDestination, entry: DestinationEntry) -> None:
    address = address_of(entry.url)
    token = address_of(entry.token_url) if entry.token_url else None
    if token and (token.kind != "fhir" or token.user):
        raise Problem("The token URL should look like https://HOST/token.")
    secret = (entry.password.get_secret_value().strip() if entry.password else None) or address.password
    if not secret and destination.secret and not entry.forget_password:
        old = address_of(destination.token_url or destination.url)
        new = token or address
        if (old.host, old.port, old.secure) != (new.host, new.port, new.secure):
            raise Problem("The password would go to another server, so give it again, or forget it.")
        secret = destination.secret
    user_name = entry.user_name or address.user
    if (user_name and not secret) or (token and not user_name):
        raise Problem("A user name needs a password, and a token URL needs both.")
    if secret and not user_name and not re.fullmatch(r"[!-~]+", secret):
        raise Problem("A token has no spaces. Give it without the word Bearer.")
    destination.user_name, destination.secret, destination.token_url = (
        user_name,
        secret,
        entry.token_url or None,
    )


def _set_sites(db: Session, destination: ResultDestination, names: list[str] | None) -> None:
    """A site that stays keeps its link, whose age says which results are due."""
    if names == []:
        raise Problem("Choose at least one site.")
    sites = dict.fromkeys([get_site(db, name) for name in names] if names else [default_site(db)])
    kept = {link.site_id: link for link in destination.links}
    destination.links = [kept.get(site.id) or DestinationSite(site_id=site.id, site=site) for site in sites]
