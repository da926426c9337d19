"""Changes to sites, users and their API tokens."""

from collections.abc import Sequence
from typing import get_args

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts import tokens
from rimscreen.accounts.events import Actor, record
from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.queries import (
    default_site,
    get_site,
    get_user,
    local_admins,
    lock_settings,
    name_key,
    user_named,
)
from rimscreen.accounts.registers import lock_registers
from rimscreen.accounts.tables import Register, Role, Site, Token, User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, Forbidden, NotFound, Problem
from rimscreen.core.stale import Facts, require_unchanged

ROLES: tuple[Role, ...] = get_args(Role)
MAX_NAME_LENGTH = 64
MAX_FULL_NAME_LENGTH = 200


class UserChange(Entry):
    name: str | None = None
    full_name: str = ""
    roles: list[str]
    sites: list[str]
    active: bool
    makes_tokens: bool = False


def add_site(db: Session, actor: Actor, name: str, register_of: str | None = None) -> Site:
    """It shares the register of the site called `register_of`, or else has its own."""
    name = _free_site_name(db, name)
    shared = lock_registers(db, [get_site(db, register_of).id]) if register_of else []
    site = Site(name=name, register=shared[0] if shared else Register())
    db.add(site)
    db.flush()
    record(db, actor, "site_added", site_id=site.id, register_id=site.register_id)
    return site


def site_facts(site: Site) -> Facts:
    return {"its name": site.name}


def rename_site(db: Session, actor: Actor, site_id: int, name: str, seen: Facts | None = None) -> Site:
    lock_settings(db)
    site = db.get(Site, site_id)
    if site is None:
        raise NotFound("There is no such site.")
    require_unchanged(seen, site_facts(site))
    if (name := _free_site_name(db, name, site)) != site.name:
        record(db, actor, "site_renamed", site_id=site.id, old_name=site.name, new_name=name)
        site.name = name
    return site


def add_user(
    db: Session,
    actor: Actor,
    name: str,
    roles: list[str],
    sites: Sequence[str] | None = None,
    full_name: str = "",
) -> User:
    """`None` for the sites means the default one."""
    lock_settings(db)
    name = _free_user_name(db, name)
    chosen = [default_site(db)] if sites is None else _sites_named(db, sites)
    user = User(name=name, full_name=checked_full_name(full_name), roles=checked_roles(roles), sites=chosen)
    db.add(user)
    db.flush()
    record(
        db, actor, "user_added", user_id=user.id, roles=user.roles, site_ids=[site.id for site in user.sites]
    )
    return user


def user_facts(user: User) -> Facts:
    return {
        "their name": user.name,
        "their full name": user.full_name or "",
        "their list of roles": ", ".join(user.roles),
        "their list of sites": ", ".join(site.name for site in user.sites),
        "making API tokens": "allowed" if user.makes_tokens else "not allowed",
        "their account": "active" if user.active else "disabled",
    }


def change_user(
    db: Session, actor: User, user_id: int, change: UserChange, seen: Facts | None = None
) -> User:
    lock_settings(db)
    still = get_user(db, actor.id)
    if not (still.active and may_administer(still)):  # or two could shut each other out
        raise Forbidden("You are no longer an administrator.")
    user = get_user(db, user_id)
    require_unchanged(seen, user_facts(user))
    roles = user.roles if user.subject else checked_roles(change.roles)
    if not ("admin" in roles and change.active):
        if user.id == actor.id:
            raise Conflict(
                "You cannot give up your own role of admin or disable yourself. Ask another admin."
            )
        require_another_local_admin(db, user)
    if change.name and (name := checked_name(change.name.lower())) != user.name:
        record(db, actor, "user_renamed", user_id=user.id, old_name=user.name, new_name=name)
        user.name = _free_user_name(db, name)
    if not user.subject:  # or else the provider gives them
        user.roles, user.sites = roles, _sites_named(db, change.sites)
    user.full_name = checked_full_name(change.full_name)
    user.active, user.makes_tokens = change.active, change.makes_tokens
    if not user.active:
        tokens.revoke(db, Token.user_id == user.id, Token.kind != "recovery")
    allowed = {"active": user.active, "makes_tokens": user.makes_tokens}
    site_ids = [site.id for site in user.sites]
    record(db, actor, "user_changed", None, user_id=user.id, roles=roles, site_ids=site_ids, **allowed)
    return user


def make_trainee(db: Session, actor: Actor, user: User) -> None:
    if not user.may_be_trainee:
        raise Conflict("Only a grader who is no senior or admin can be a trainee.")
    user.trainee, user.signed_off_at = True, None
    record(db, actor, "trainee_added", user_id=user.id)


def require_another_local_admin(db: Session, user: User) -> None:
    if list(local_admins(db)) == [user.id]:
        raise Conflict(
            f"{user.name} is the last administrator with a password, and one must be able to log in"
            " whatever the provider does."
        )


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


def checked_name(name: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise Problem(f"A name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def checked_full_name(name: str) -> str | None:
    name = " ".join(name.split())
    if len(name) > MAX_FULL_NAME_LENGTH:
        raise Problem(f"A full name may have up to {MAX_FULL_NAME_LENGTH} characters.")
    return name or None


def checked_roles(roles: Sequence[str]) -> list[Role]:
    for role in roles:
        if role not in ROLES:
            raise Problem(f"There is no role {role}. The roles are: {', '.join(ROLES)}.")
    if not roles:
        raise Problem("Choose at least one role.")
    return [role for role in ROLES if role in roles]


def _sites_named(db: Session, names: Sequence[str]) -> list[Site]:
    if not names:
        raise Problem("Choose at least one site.")
    return list(dict.fromkeys(get_site(db, name) for name in names))


def _free_user_name(db: Session, name: str) -> str:
    name = checked_name(name.lower())
    if user_named(db, name):
        raise Conflict(f"There is already a user called {name}.")
    return name


def _free_site_name(db: Session, name: str, own: Site | None = None) -> str:
    lock_settings(db)
    name = checked_name(" ".join(name.split()))
    for site in db.scalars(sa.select(Site)):
        if site is not own and name_key(site.name) == name_key(name):
            raise Conflict(f"There is already a site called {site.name}.")
    return name
