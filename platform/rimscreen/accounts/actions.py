"""Changes to sites, users and their API tokens."""

from collections.abc import Sequence
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts import tokens
from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.queries import user_named
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import DEFAULT_SITE, Register, Role, Site, Token, User
from rimscreen.core.problems import Conflict, NotFound, Problem

ROLES: tuple[Role, ...] = get_args(Role)
MAX_NAME_LENGTH = 64


def add_site(db: Session, actor: Actor, name: str, register_of: str | None = None) -> Site:
    """It shares the register of the site called `register_of`, or else has its own."""
    name = _checked_name(name)
    if db.scalar(sa.select(Site).where(Site.name == name)):
        raise Conflict(f"There is already a site called {name}.")
    shared = lock_registers(db, [_sites_named(db, [register_of])[0].id]) if register_of else []
    site = Site(name=name, register=shared[0] if shared else Register())
    db.add(site)
    db.flush()
    record(db, actor, "site_added", site_id=site.id, register_id=site.register_id)
    return site


def add_user(db: Session, actor: Actor, name: str, role: str, sites: Sequence[str] = ()) -> User:
    name = _checked_name(name.lower())
    if user_named(db, name):
        raise Conflict(f"There is already a user called {name}.")
    user = User(name=name, role=_checked_role(role), sites=_sites_named(db, sites or [DEFAULT_SITE]))
    db.add(user)
    db.flush()
    record(db, actor, "user_added", user_id=user.id, role=role, site_ids=[site.id for site in user.sites])
    return user


def change_user(db: Session, actor: User, user: User, role: str, sites: Sequence[str], active: bool) -> None:
    if user.id == actor.id and (role != user.role or not active):
        raise Conflict("You cannot change your own role or disable yourself. Ask another administrator.")
    if not sites:
        raise Problem("Choose at least one site.")
    user.role, user.sites, user.active = _checked_role(role), _sites_named(db, sites), active
    if not active:
        tokens.revoke(db, Token.user_id == user.id)
    site_ids = [site.id for site in user.sites]
    record(db, actor, "user_changed", user_id=user.id, role=role, site_ids=site_ids, active=active)


def invite(db: Session, actor: Actor, user: User) -> str:
    """The path of a one-time link at which the user sets a password. Earlier links stop working."""
    _require_active(user)
    tokens.revoke(db, Token.user_id == user.id, Token.kind == "invitation")
    record(db, actor, "user_invited", user_id=user.id)
    return f"/invitation/{tokens.issue(db, 'invitation', user)}"


def add_api_token(db: Session, actor: Actor, user: User) -> str:
    _require_active(user)
    record(db, actor, "token_added", user_id=user.id)
    return tokens.issue(db, "api", user)


def revoke_api_tokens(db: Session, actor: Actor, user: User, only_id: int | None = None) -> int:
    chosen = sa.true() if only_id is None else Token.id == only_id
    count = tokens.revoke(db, Token.user_id == user.id, Token.kind == "api", chosen)
    record(db, actor, "tokens_revoked", user_id=user.id, count=count)
    return count


def _require_active(user: User) -> None:
    if not user.active:
        raise Conflict(f"The user {user.name} is disabled.")


def _checked_name(name: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise Problem(f"A name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def _checked_role(role: str) -> Role:
    if role not in ROLES:
        raise Problem(f"There is no role {role}. The roles are: {', '.join(ROLES)}.")
    return role


def _sites_named(db: Session, names: Sequence[str]) -> list[Site]:
    sites = list(db.scalars(sa.select(Site).where(Site.name.in_(names))))
    if unknown := set(names) - {site.name for site in sites}:
        raise NotFound(f"There is no site called {min(unknown)}.")
    return sites
