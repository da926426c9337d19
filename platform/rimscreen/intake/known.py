"""What the sites already know that bears on a few arriving files.

It is read once for them all, and kept up to date as each is admitted. So new photographs need no query of
their own, and their rows are inserted together. The caller has locked the sites.
"""

from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.database import storable
from rimscreen.intake.arrivals import Arrival
from rimscreen.records.register import study_for, surviving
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
        self._patients: dict[tuple[int, str | None, str | None], Patient] = {}
        self._visits: set[tuple[int, date | None]] = set()
        self._studies: dict[tuple[Patient, date | None], Study] = {}
        if identifiers := {one.patient_identifier for one in arrivals} - {None}:
            named = Patient.site_id.in_({one.site_id for one in arrivals}) & Patient.identifier.in_(
                identifiers
            )
            for patient, visit_date in db.execute(
                sa.select(Patient, Study.visit_date)
                .outerjoin(Study, Study.patient_id == Patient.id)
                .where(named)
            ):
                self._patients[_key(patient.site_id, patient.issuer, patient.identifier)] = patient
                self._visits.add((patient.id, visit_date))

    def patient(self, arrival: Arrival) -> Patient | None:
        return self._patients.get(_key(arrival.site_id, arrival.issuer, arrival.patient_identifier))

    def register(self, arrival: Arrival) -> Study:
        """The study for a new photograph. Its patient and study are added if they are new too."""
        site_id, visit_date = arrival.site_id, arrival.visit_date
        self.uids.add((site_id, storable(arrival.sop_instance_uid)))
        if not arrival.patient_identifier:
            return self._add_study(arrival, None)
        stated = self.patient(arrival) or Patient(
            site_id=site_id, issuer=arrival.issuer, identifier=arrival.patient_identifier
        )
        self._patients[_key(site_id, arrival.issuer, arrival.patient_identifier)] = stated
        stated.name = stated.name or arrival.patient_name
        stated.birth_date = stated.birth_date or arrival.birth_date
        patient = surviving(self.db, stated)
        if (patient, visit_date) not in self._studies:
            may_be_there = patient is not stated or (patient.id, visit_date) in self._visits
            self._studies[patient, visit_date] = (
                study_for(self.db, site_id, patient, visit_date)
                if may_be_there
                else self._add_study(arrival, patient)
            )
        return self._studies[patient, visit_date]

    def _add_study(self, arrival: Arrival, patient: Patient | None) -> Study:
        study = Study(
            site_id=arrival.site_id, patient=patient, visit_date=arrival.visit_date, state="analysing"
        )
        self.db.add(study)
        return study


def _key(site_id: int, issuer: str, identifier: str | None) -> tuple[int, str | None, str | None]:
    return site_id, storable(issuer), storable(identifier)
