"""The first run's questions."""

from rimscreen.accounts import logins
from rimscreen.core.database import Database
from rimscreen.grading.protocols import change_rules, rules_in_force
from rimscreen.intake.batches import set_date_order
from rimscreen.operations import zones
from rimscreen.records.tables.intake import DateOrder


def set_up(
    database: Database,
    secret: str,
    name: str,
    password: str,
    *,
    alone: bool,
    date_order: DateOrder | None,
    time_zone: zones.NewZone | None,
) -> str:
    """Makes the administrator, and returns the secret of their login."""
    password_hash = logins.hashed(password)
    with database.write() as db:
        admin = logins.use_link(db, "first_run", secret, password_hash, name)
        if alone:
            change_rules(db, admin, rules_in_force(db).model_copy(update={"name": "single"}))
        if date_order:
            set_date_order(db, admin, date_order)
        if time_zone:
            zones.set_zone(db, admin, time_zone)
        return logins.start_login(db, admin)
