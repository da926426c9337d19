"""What a FHIR server is sent of a publication: all of it, as one transaction."""

import re
from typing import Any

from sqlalchemy.orm import Session

from rimscreen.core.programme import Programme
from rimscreen.deliveries import papers
from rimscreen.deliveries.faults import NotTaken
from rimscreen.deliveries.fhir_resources import Resource, patient_resource, patient_transaction, transaction
from rimscreen.deliveries.fhir_servers import FhirLink
from rimscreen.records.published import Published
from rimscreen.records.register import patients_called
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.studies import Study


class FhirParcel:
    empty = False

    def __init__(self, link: FhirLink, publication: Publication, objects: dict[str, Any]) -> None:
        self.link, self.publication, self.objects = link, publication, objects
        self.content, self.id_system = (
            Published.model_validate(publication.content),
            link.destination.id_system,
        )
        # No doubt about the patient holds up a correction to what the server has already.
        self.is_first = self.content.stands and not objects

    def pack(self, programme: Programme, db: Session, study: Study) -> None:
        identifier = self.publication.identifier
        if self.id_system and self.is_first and len(patients_called(db, study.site_id, identifier)) > 1:
            raise NotTaken("Two patients have this id, so it could reach the wrong one. Give each their own.")
        self.pdf = papers.report_pdf(programme, db, study) if self.content.report else None
        self.subject: str | Resource = patient_resource(self.publication.patient)

    def address(self) -> None:
        """Finds the server's own record of the patient."""
        if not self.id_system:
            return
        locations = self.link.transact(patient_transaction(self.publication, self.id_system))
        if not (found := re.search(r"Patient/[A-Za-z0-9.-]{1,64}", " ".join(locations))):
            raise NotTaken("The server did not say which of its patients has this id.")
        born = self.publication.birth_date
        if self.is_first and born and not born.isoformat().startswith(self.link.birth_date_of(found[0])):
            raise NotTaken(
                "Its patient with this id has another birth date, so the id may be mistyped. "
                "Correct the id or the date, here or there."
            )
        self.subject, self.objects = found[0], {"patient": found[0]}

    def send(self) -> None:
        self.link.transact(transaction(self.publication, self.subject, self.pdf))
