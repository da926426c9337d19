"""Secrets that we hand out. Only their digests are stored, so the database cannot give them away."""

import hashlib
import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.login_rules import login_rules
from rimscreen.accounts.tables import Token, TokenKind, User
from rimscreen.core.database import now

LIFETIMES: dict[TokenKind, timedelta] = {
    "login": timedelta(hours=12),
    "half_login": timedelta(minutes=15),
    "invitation": timedelta(days=7),
    "first_run": timedelta(days=1),
}


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(db: Session, kind: TokenKind, user: User | None) -> str:
    secret = secrets.token_hex(24)
    expires_at = now() + LIFETIMES[kind] if kind in LIFETIMES else None
    use = in_use(db) if kind == "login" else {}
    db.add(Token(kind=kind, digest=digest(secret), user_id=user and user.id, expires_at=expires_at, **use))
    return secret


def in_use(db: Session) -> dict[str, datetime]:
    """The columns of a login whose user has just done something."""
    return {"active_at": now(), "locks_at": now() + timedelta(minutes=login_rules(db).idle_minutes)}


def logins_of(user: User) -> sa.ColumnElement[bool]:
    return (Token.user_id == user.id) & Token.kind.in_(["login", "half_login"])


def in_force() -> sa.ColumnElement[bool]:
    return Token.revoked_at.is_(None) & (Token.expires_at.is_(None) | (Token.expires_at > now()))


def find(db: Session, kind: TokenKind, secret: str) -> Token | None:
    token = db.scalar(sa.select(Token).where(Token.kind == kind, Token.digest == digest(secret), in_force()))
    return token if token and (token.user is None or token.user.active) else None


def revoke(db: Session, *where: sa.ColumnElement[bool]) -> int:
    revoked = db.scalars(
        sa.update(Token).where(*where, in_force()).values(revoked_at=now()).returning(Token.id)
    )
    return len(revoked.all())
