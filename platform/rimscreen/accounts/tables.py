from datetime import datetime
from typing import Literal

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.core.database import Table

Role = Literal["uploader", "grader", "senior", "manager", "admin"]
# A half login has given its password, and waits for its second factor.
TokenKind = Literal["api", "login", "half_login", "recovery", "invitation", "first_run"]


class Register(Table):
    """One numbering of patients, which one site or several use."""

    __tablename__ = "registers"


class Site(Table):
    __tablename__ = "sites"

    name: Mapped[str] = mapped_column(unique=True)
    register_id: Mapped[int] = mapped_column(ForeignKey("registers.id"))

    register: Mapped[Register] = relationship()


class User(Table):
    __tablename__ = "users"
    __table_args__ = (Index(None, "issuer", "subject", unique=True),)

    name: Mapped[str] = mapped_column(unique=True)
    full_name: Mapped[str | None]
    roles: Mapped[list[Role]] = mapped_column(JSON)  # in the order of `Role`
    password_hash: Mapped[str | None]
    active: Mapped[bool] = mapped_column(default=True)
    makes_tokens: Mapped[bool] = mapped_column(default=False)
    trainee: Mapped[bool] = mapped_column(default=False, server_default=false())
    signed_off_at: Mapped[datetime | None]
    totp_secret: Mapped[str | None]
    totp_step: Mapped[int | None]  # that of the last code used
    # Who they are at the provider. Such a user has no password.
    issuer: Mapped[str | None]
    subject: Mapped[str | None]

    sites: Mapped[list[Site]] = relationship(secondary="memberships", order_by=Site.id)

    def holds(self, *any_of: Role) -> bool:
        return any(role in self.roles for role in any_of)

    @property
    def may_be_trainee(self) -> bool:
        return self.holds("grader") and not self.holds("senior", "admin")

    @property
    def shown_name(self) -> str:
        """For a signature, or wherever a person is named to others."""
        return self.full_name or self.name


class Membership(Table):
    __tablename__ = "memberships"
    __table_args__ = (UniqueConstraint("user_id", "site_id"),)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))


class Token(Table):
    """A secret that we handed out: for the API, a browser's login, a recovery code or a one-time link."""

    __tablename__ = "tokens"

    kind: Mapped[TokenKind]
    digest: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)  # none for the first run
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
    # Of a login.
    active_at: Mapped[datetime | None]
    locks_at: Mapped[datetime | None]

    user: Mapped[User | None] = relationship(lazy="joined")


class LoginAttempt(Table):
    """A recent login that has not succeeded. Kept here so that every web process counts the same ones."""

    __tablename__ = "login_attempts"

    name_digest: Mapped[str]  # people type passwords into the name box
    address: Mapped[str]


class LoginSettings(Table):
    """One row, or none until they are changed."""

    __tablename__ = "login_settings"

    idle_minutes: Mapped[int]
    second_factor: Mapped[bool]


class Provider(Table):
    """The OpenID Connect provider. One row, or none."""

    __tablename__ = "providers"

    label: Mapped[str]
    issuer: Mapped[str]
    client_id: Mapped[str]
    client_secret: Mapped[str]
    scopes: Mapped[str]
    groups_claim: Mapped[str]
    enabled: Mapped[bool]


class GroupRule(Table):
    """What one of the provider's groups gives its members."""

    __tablename__ = "group_rules"
    __table_args__ = ({"sqlite_autoincrement": True},)  # so that a stale page cannot remove a newer one

    name: Mapped[str] = mapped_column(unique=True)
    roles: Mapped[list[Role]] = mapped_column(JSON)
    site_ids: Mapped[list[int]]


class SigningKey(Table):
    """Signs cookies and CSRF tokens. The first migration makes the only row."""

    __tablename__ = "signing_keys"

    secret: Mapped[str]
