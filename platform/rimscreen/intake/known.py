"""What the sites already know that bears on a few arriving files.

It is read once for them all, and kept up to date as each is admitted. So new photographs need no query of
their own, and their rows are inserted together. The caller has locked their registers.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.registers import registers_by_site
from rimscreen.core.database import storable
from rimscreen.intake.arrivals import Arrival
from rimscreen.records.people import fill_in
from rimscreen.records.register import record_meant, study_for, surviving
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study


class Known:
    def __init__(self, db: Session, arrivals: Sequence[Arrival]) -> None:
        self.db = db
        sent = Line.sha256.in_({one.sha256 for one in arrivals})
        self.digests = set(db.scalars(sa.select(Line.sha256).where(sent)))
        self.uids: set[tuple[int, str | None]] = set()
        if uids := {one.sop_instance_uid for one in arrivals} - {None}:
            # A whole file may follow one that was cut short.
            whole = Photograph.sop_instance_uid.in_(uids) & Photograph.refusal.is_(None)
            self.uids.update(
                db.execute(sa.select(Photograph.site_id, Photograph.sop_instance_uid).where(whole))
            )
        self._registers = registers_by_site(db)
        self._records: dict[tuple[int, str | None], list[Patient]] = defaultdict(list)
        self._visits: set[tuple[int, date | None]] = set()
        self._studies: dict[tuple[int, Patient, date | None], Study] = {}
        if keys := {one.patient_key for one in arrivals} - {None}:
            registers = {self._registers[one.site_id] for one in arrivals}
            sites = [site_id for site_id, register_id in self._registers.items() if register_id in registers]
            for patient, visit_date in db.execute(
                sa.select(Patient, Study.visit_date)
                .outerjoin(Study, Study.patient_id == Patient.id)
                .where(Patient.key.in_(keys), Patient.site_id.in_(sites), Patient.erased_at.is_(None))
                .order_by(Patient.id)
            ):
                if patient not in (records := self._records[self._registers[patient.site_id], patient.key]):
                    records.append(patient)
                self._visits.add((patient.id, visit_date))

    def records(self, arrival: Arrival) -> list[Patient]:
        """Those with its id in its site's register, merged or not."""
        if arrival.patient_number and not arrival.contradiction:
            return [self.db.get_one(Patient, arrival.patient_number)]
        return self._records[self._registers[arrival.site_id], arrival.patient_key]

    def register(self, arrival: Arrival) -> Study:
        """The study for a new photograph that is in no doubt. Its patient and study are added if new too."""
        site_id, visit_date = arrival.site_id, arrival.visit_date
        self.uids.add((site_id, storable(arrival.sop_instance_uid)))
        if not arrival.patient_identifier:
            return self._add_study(arrival, None)
        if not (records := self.records(arrival)):
            records.append(Patient(site_id=site_id, identifier=arrival.patient_identifier))
        stated = record_meant(self.db, records, arrival.person)
        assert stated
        fill_in(stated, arrival.person)
        patient = surviving(self.db, stated)
        if (site_id, patient, visit_date) not in self._studies:
            seen = arrival.patient_number or (patient.id, visit_date) in self._visits
            may_be_there = patient is not stated or seen
            self._studies[site_id, patient, visit_date] = (
                study_for(self.db, site_id, patient, visit_date)
                if may_be_there
                else self._add_study(arrival, patient)
            )
        return self._studies[site_id, patient, visit_date]

    def _add_study(self, arrival: Arrival, patient: Patient | None) -> Study:
        study = Study(
            site_id=arrival.site_id,
            patient=patient,
            visit_date=arrival.visit_date,
            state="analysing",
            purpose=arrival.purpose,
        )
        self.db.add(study)
        return study
