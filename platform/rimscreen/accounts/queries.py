import unicodedata
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session, selectinload

from rimscreen.accounts import tokens
from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import Membership, SigningKey, Site, Token, User
from rimscreen.core.database import lock
from rimscreen.core.problems import NotFound


def user_named(db: Session, name: str) -> User | None:
    return db.scalar(sa.select(User).where(User.name == name.strip().lower()))


def get_user(db: Session, name_or_id: str | int) -> User:
    user = db.get(User, name_or_id) if isinstance(name_or_id, int) else user_named(db, name_or_id)
    if user is None:
        raise NotFound(f"There is no user {name_or_id}.")
    return user


def all_users(db: Session) -> Sequence[User]:
    return db.scalars(sa.select(User).options(selectinload(User.sites)).order_by(User.name)).all()


def is_admin() -> sa.ColumnElement[bool]:
    # The two databases share no operator for a JSON list, and no role's name is a part of another's.
    return sa.cast(User.roles, sa.Text).contains("admin")


def colleagues_of(user: User) -> sa.Select[User]:
    """Those who work at any of the user's sites, as every admin does."""
    here = sa.select(Membership.user_id).where(at_sites_of(user, Membership.site_id))
    return sa.select(User).where(User.id.in_(here) | is_admin()).order_by(User.name)


def sites_of(db: Session, user: User) -> Sequence[Site]:
    return db.scalars(sa.select(Site).where(at_sites_of(user, Site.id)).order_by(Site.id)).all()


def site_for(db: Session, user: User, name: str | None) -> Site:
    """The user's site of that name. With no name, their only site, or else the default one."""
    sites = sites_of(db, user)
    name = name or (sites[0] if len(sites) == 1 else default_site(db)).name
    if site := site_called(name, sites):
        return site
    raise NotFound(f"You have no site called {name}. Yours are: {', '.join(site.name for site in sites)}.")


def get_site(db: Session, name: str) -> Site:
    if site := site_called(name, db.scalars(sa.select(Site)).all()):
        return site
    raise NotFound(f"There is no site called {name}.")


def default_site(db: Session) -> Site:
    """The first, which is called `main` until it is renamed."""
    return db.scalars(sa.select(Site).order_by(Site.id).limit(1)).one()


def site_called(name: str, sites: Sequence[Site]) -> Site | None:
    """Letter case and spacing do not count, except between old sites that differ in nothing else."""
    alike = [site for site in sites if name_key(site.name) == name_key(name)]
    return alike[0] if len(alike) == 1 else next((site for site in alike if site.name == name), None)


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def api_tokens_of(db: Session, user: User) -> Sequence[Token]:
    query = sa.select(Token).where(Token.user_id == user.id, Token.kind == "api", tokens.in_force())
    return db.scalars(query.order_by(Token.id)).all()


def is_first_run(db: Session) -> bool:
    """True until an administrator can log in."""
    return not local_admins(db)


def local_admins(db: Session) -> Sequence[int]:
    """The ids of those who can log in without the provider."""
    return db.scalars(
        sa.select(User.id).where(is_admin(), User.active, User.password_hash.is_not(None))
    ).all()


def lock_settings(db: Session) -> None:
    """Changes to users, sites and settings are few, so each waits for the last, and checks what that left."""
    lock(db, SigningKey)
