"""What an administrator requires of every login."""

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import LoginSettings, SigningKey, User
from rimscreen.core.database import lock
from rimscreen.core.entry import Entry
from rimscreen.core.stale import Facts, require_unchanged


class LoginRules(Entry):
    idle_minutes: int = Field(15, ge=2, le=240, description="A login that is idle for so long locks.")
    second_factor: bool = Field(False, description="Whether every local account needs one.")


def login_rules(db: Session) -> LoginRules:
    row = db.scalar(sa.select(LoginSettings))
    return LoginRules.model_validate(row, from_attributes=True) if row else LoginRules()


def facts_of(rules: LoginRules) -> Facts:
    return {
        "the idle time": f"{rules.idle_minutes} minutes",
        "a second factor": "required" if rules.second_factor else "optional",
    }


def change_login_rules(db: Session, admin: User, given: LoginRules, seen: Facts | None = None) -> LoginRules:
    """Those that were not given stay as they are."""
    lock(db, SigningKey)
    old = login_rules(db)
    require_unchanged(seen, facts_of(old))
    rules = old.model_copy(update=given.model_dump(exclude_unset=True))
    db.execute(sa.delete(LoginSettings))
    db.add(LoginSettings(**rules.model_dump()))
    record(db, admin, "login_rules_changed", **rules.model_dump())
    return rules
