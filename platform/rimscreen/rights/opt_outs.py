"""A patient's choice that their data serve only their own care."""

from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.programme import Programme
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records import register, research
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from rimscreen.settling import queries


class OptOut(Entry):
    opted_out: bool


def opt_out_facts(opted_out: bool) -> Facts:
    return {"research use": "refused" if opted_out else "allowed"}


def opt_out_of(db: Session, user: User, number: int) -> OptOut:
    patient = register.surviving(db, queries.get(db, user, Patient, number))
    return OptOut(opted_out=research.has_opted_out(db, patient.id))


def set_opt_out(
    programme: Programme, user: User, number: int, new: OptOut, seen: Facts | None = None
) -> None:
    # Alone, so that an export has either been started, and is ended here, or starts without them.
    with programme.database.write(alone=True) as db:
        patient = queries.get(db, user, Patient, number)
        register.lock_patient(db, patient)
        was = research.has_opted_out(db, patient.id)
        require_unchanged(seen, opt_out_facts(was))
        # If a merge is undone, nobody can tell which of the two it was who asked.
        for one in register.with_merged(db, patient):
            one.research_opt_out = new.opted_out
        if new.opted_out != was:
            record(db, user, "opt_out_set", patient_id=patient.id, opted_out=new.opted_out)
            research.heed_opt_outs(db, Study.patient_id == patient.id)
