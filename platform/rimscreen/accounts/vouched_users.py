"""Users who log in through the provider. Their groups set their roles and sites, at each login."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts import actions, second_factors, tokens
from rimscreen.accounts.events import record
from rimscreen.accounts.openid import Vouched
from rimscreen.accounts.providers import Grant, grant_of
from rimscreen.accounts.queries import get_user, lock_settings, user_named
from rimscreen.accounts.tables import Token, User
from rimscreen.core.database import now
from rimscreen.core.problems import Conflict, Forbidden

MINUTES_TO_LINK = 10
NO_GROUP = "None of your groups gives you a role and a site in Rimscreen. Ask its administrator."


def renew(db: Session, person: Vouched) -> User:
    """Their user, who is added if need be. One whom no group admits now keeps no role or token."""
    lock_settings(db)
    user, grant = _user_of(db, person), grant_of(db, person.groups)
    if user is None:
        if not grant.admits:
            raise Forbidden(NO_GROUP)
        user = User(name=_free_name(db, person.name), issuer=person.issuer, subject=person.subject, roles=[])
        db.add(user)
        db.flush()
        record(db, "provider", "user_added", user_id=user.id)
    _give(db, user, person, grant)
    return user


def require_linkable(db: Session, login: Token) -> User:
    """A login that someone has left open must not be enough to give the account away."""
    assert login.user_id
    user = get_user(db, login.user_id)
    if user.subject:
        raise Conflict("You already log in through the provider.")
    if now() - login.created_at > timedelta(minutes=MINUTES_TO_LINK):
        raise Conflict(f"Log out and in again, and then do this within {MINUTES_TO_LINK} minutes.")
    actions.require_another_local_admin(db, user)
    return user


def link(db: Session, login: Token, person: Vouched) -> User:
    """The person has shown that both are theirs. The password goes, so the provider can shut them out."""
    lock_settings(db)
    user, grant = require_linkable(db, login), grant_of(db, person.groups)
    if other := _user_of(db, person):
        raise Conflict(f"At the provider, that is the account of the user {other.name}.")
    if not grant.admits:
        raise Forbidden(NO_GROUP)
    user.issuer, user.subject, user.password_hash = person.issuer, person.subject, None
    if user.totp_secret:
        second_factors.remove(db, user, user)
    tokens.revoke(db, Token.user_id == user.id, Token.kind != "api", Token.id != login.id)
    record(db, user, "provider_linked")
    _give(db, user, person, grant)
    return user


def _user_of(db: Session, person: Vouched) -> User | None:
    return db.scalar(sa.select(User).filter_by(issuer=person.issuer, subject=person.subject))


def _give(db: Session, user: User, person: Vouched, grant: Grant) -> None:
    user.full_name = (
        actions.checked_full_name(person.full_name[: actions.MAX_FULL_NAME_LENGTH]) or user.full_name
    )
    roles, sites = (grant.roles, grant.sites) if grant.admits else ([], [])
    if (roles, sites) != (user.roles, user.sites):
        user.roles, user.sites = roles, sites
        site_ids = [site.id for site in sites]
        record(db, "provider", "user_changed", user_id=user.id, roles=roles, site_ids=site_ids)
    if not roles:
        tokens.revoke(db, Token.user_id == user.id)


def _free_name(db: Session, name: str) -> str:
    """A like name proves nothing. Nor is a second account made, with which one person could grade twice."""
    name = actions.checked_name(name.lower()[: actions.MAX_NAME_LENGTH])
    if user_named(db, name):
        raise Conflict(
            f"Rimscreen already has a user called {name}. If that is you, log in with your password, and"
            " link the two on your account page. If not, ask the administrator to rename that user."
        )
    return name
