"""The settings for grading."""

from datetime import timedelta

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.entry import Entry
from rimscreen.core.formats import counted
from rimscreen.core.problems import Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.grading.closing import close_singly_graded
from rimscreen.records.tables.grading import Grading, Protocol, ProtocolName
from rimscreen.records.tables.models import Clearance

CLEARANCE_LASTS = timedelta(days=1)  # so that triage stops if nothing watches for drift


class Rules(Entry):
    name: ProtocolName = "double"
    sample_rate: float = Field(0.1, ge=0, le=1, description="The share of studies in the quality sample.")
    model_first: bool = Field(False, description="Show graders the model's answer from the start.")
    triage_risk: float = Field(0.01, gt=0, le=0.5, description="Triage closes studies under this risk.")
    deadline_days: int = Field(7, ge=1, le=365, description="A study is overdue after this many days.")
    pressure_limit: float = Field(24, ge=18, le=40, description="A pressure of this many mmHg refers.")


def rules_in_force(db: Session) -> Rules:
    latest = db.scalar(sa.select(Protocol).order_by(Protocol.id.desc()).limit(1))
    return Rules.model_validate(latest, from_attributes=True) if latest else Rules()


def cleared_for_triage(db: Session, rules: Rules) -> set[tuple[str, str]]:
    """The cameras, each with a model version, whose studies the model may close."""
    if rules.name != "triage":
        return set()
    holds = Clearance.triage_risk >= rules.triage_risk, Clearance.created_at > now() - CLEARANCE_LASTS
    return set(db.execute(sa.select(Clearance.camera, Clearance.model).where(Clearance.cleared, *holds)))


def rule_facts(rules: Rules) -> Facts:
    return {
        "the protocol": rules.name,
        "the quality sample": f"{100 * rules.sample_rate:g}%",
        "triage's risk limit": f"{100 * rules.triage_risk:g}%",
        "the deadline": counted(rules.deadline_days, "day"),
        "the pressure limit": f"{rules.pressure_limit:g} mmHg",
        "the model's answer": "shown from the start" if rules.model_first else "masked",
    }


def adjust_rules(db: Session, user: User, asked: Rules, seen: Facts | None = None) -> Rules:
    """Those that are left out stay as they are."""
    lock_settings(db)
    in_force = rules_in_force(db)
    require_unchanged(seen, rule_facts(in_force))
    rules = in_force.model_copy(update=asked.model_dump(exclude_unset=True))
    change_rules(db, user, rules)
    return rules


def change_rules(db: Session, user: User, rules: Rules) -> None:
    if rules.name == "silent" and rules.model_first:
        raise Problem("A silent trial cannot show the model from the start. Turn that off too.")
    db.add(Protocol(author_id=user.id, **rules.model_dump()))
    # So that a clinic that turns out to have one grader can still finish what it has begun.
    ungraded = sa.update(Grading).where(Grading.stage == "primary", Grading.first_chance == 1)
    model_first = Grading.look_back_id.is_(None) if rules.model_first else False
    db.execute(ungraded.values(protocol=rules.name, model_first=model_first))
    waiting = sa.update(Grading).where(Grading.waits == sa.true())
    if rules.name == "single":
        db.execute(waiting.values(protocol="single"))
        close_singly_graded(db, user)
    elif rules.name == "silent":
        db.execute(waiting.values(protocol="silent", model_first=False))
    else:
        db.execute(waiting.where(Grading.protocol == "single").values(protocol=rules.name))
    record(db, user, "protocol_changed", None, **rules.model_dump())
