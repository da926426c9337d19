"""The hospital's OpenID Connect provider, and the roles and sites that its groups give."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts import tokens
from rimscreen.accounts.actions import ROLES
from rimscreen.accounts.events import record
from rimscreen.accounts.queries import get_site, lock_settings
from rimscreen.accounts.tables import GroupRule, Provider, Role, Site, Token, User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged


def is_safe_address(url: str) -> bool:
    """Passwords and tokens go there, so only this machine may do without TLS."""
    parts = urlsplit(url)
    on_this_machine = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (parts.scheme == "https" or on_this_machine)


def _checked_issuer(url: str) -> str:
    if not is_safe_address(url):
        raise ValueError("It must begin with https://")
    return url.removesuffix("/.well-known/openid-configuration")


Line = Annotated[str, Field(min_length=1, max_length=500)]


class ProviderEntry(Entry):
    label: str = Field(
        "your hospital account", min_length=1, max_length=40, description='After "Log in with".'
    )
    issuer: Annotated[Line, AfterValidator(_checked_issuer)]
    client_id: Line
    client_secret: Line | None = Field(None, description="Leave it out to keep the one that is saved.")
    scopes: Line = "openid profile email"
    groups_claim: Line = Field("groups", description="Dots lead into a claim: `realm_access.roles`.")
    enabled: bool = False


class GroupEntry(Entry):
    group: Line = Field(description="Exactly as the provider gives it.")
    roles: list[Role] = Field(default_factory=list)
    sites: list[str] = Field(default_factory=list)


class GroupView(BaseModel):
    id: int
    group: str
    roles: list[Role]
    sites: list[str]


class ProviderView(BaseModel, from_attributes=True):
    """Without the secret."""

    label: str
    issuer: str
    client_id: str
    scopes: str
    groups_claim: str
    enabled: bool


@dataclass(frozen=True)
class Grant:
    """What a person's groups give, together."""

    roles: list[Role]
    sites: list[Site]

    @property
    def admits(self) -> bool:
        return "admin" in self.roles or bool(self.roles and self.sites)


def saved_provider(db: Session) -> Provider | None:
    return db.scalar(sa.select(Provider))


def provider_in_use(db: Session) -> Provider | None:
    return db.scalar(sa.select(Provider).where(Provider.enabled))


def get_provider(db: Session, *, even_if_off: bool = False) -> Provider:
    if provider := saved_provider(db) if even_if_off else provider_in_use(db):
        return provider
    raise NotFound("Login through a provider is not set up, or is turned off.")


def provider_facts(provider: Provider | None) -> Facts:
    fields = ProviderView.model_fields
    return {f"its {name.replace('_', ' ')}": str(getattr(provider, name, "")) for name in fields}


def save_provider(db: Session, admin: User, entry: ProviderEntry, seen: Facts | None = None) -> Provider:
    lock_settings(db)
    old = saved_provider(db)
    require_unchanged(seen, provider_facts(old))
    # Or the saved secret could be sent to any address.
    if entry.client_secret is None and not (old and old.issuer == entry.issuer):
        raise Problem("Give the client secret. A saved one is kept only for the same issuer.")
    if admin.subject and not (entry.enabled and entry.issuer == admin.issuer):
        raise Conflict("That would shut you out. Do it as an administrator who has a password.")
    provider = old or Provider()
    for name, value in entry.model_dump(exclude_none=True).items():
        setattr(provider, name, value)
    provider.scopes = " ".join(dict.fromkeys(["openid", *entry.scopes.replace(",", " ").split()]))
    db.add(provider)
    shut_out = User.issuer != entry.issuer if entry.enabled else User.issuer.is_not(None)
    tokens.revoke(db, Token.kind == "login", Token.user_id.in_(sa.select(User.id).where(shut_out)))
    shown = ProviderView.model_validate(provider).model_dump()
    record(db, admin, "provider_changed", secret_changed=entry.client_secret is not None, **shown)
    return provider


def groups(db: Session) -> list[GroupView]:
    names = {site.id: site.name for site in db.scalars(sa.select(Site))}
    return [
        GroupView(id=rule.id, group=rule.name, roles=rule.roles, sites=[names[one] for one in rule.site_ids])
        for rule in db.scalars(sa.select(GroupRule).order_by(GroupRule.name))
    ]


def map_group(db: Session, admin: User, entry: GroupEntry) -> None:
    """Replaces whatever that group gave."""
    if not (entry.roles or entry.sites):
        raise Problem("Choose the roles or the sites that the group gives.")
    lock_settings(db)
    rule = db.scalar(sa.select(GroupRule).filter_by(name=entry.group)) or GroupRule(name=entry.group)
    rule.roles = [role for role in ROLES if role in entry.roles]
    rule.site_ids = sorted({get_site(db, name).id for name in entry.sites})
    db.add(rule)
    record(db, admin, "group_mapped", group=rule.name, roles=rule.roles, site_ids=rule.site_ids)


def unmap_group(db: Session, admin: User, rule_id: int) -> None:
    lock_settings(db)
    rule = db.get(GroupRule, rule_id)
    if rule is None:
        raise NotFound("That group is no longer on the list.")
    db.delete(rule)
    record(db, admin, "group_mapped", group=rule.name, roles=[])


def grant_of(db: Session, names: Collection[str]) -> Grant:
    rules = [rule for rule in db.scalars(sa.select(GroupRule)) if rule.name in names]
    site_ids = {one for rule in rules for one in rule.site_ids}
    return Grant(
        roles=[role for role in ROLES if any(role in rule.roles for rule in rules)],
        sites=list(db.scalars(sa.select(Site).where(Site.id.in_(site_ids)).order_by(Site.id))),
    )
