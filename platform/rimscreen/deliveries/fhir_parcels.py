"""What a FHIR server is sent of a publication: all of it, as one transaction."""

import re
from typing import Any

from sqlalchemy.orm import Session

from rimscreen.core.programme import Programme
from rimscreen.deliveries import papers
from rimscreen.deliveries.faults import NotTaken
from rimscreen.deliveries.fhir_resources import patient_resource, patient_transaction, transaction
from rimscreen.deliveries.fhir_servers import FhirLink
from rimscreen.records.published import Published
from rimscreen.records.register import patients_called
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.studies import Study


class FhirParcel:
    empty = False

    def __init__(self, link: FhirLink, publication: Publication) -> None:
        self.link, self.publication = link, publication
        self.objects: dict[str, Any] = {}

    def pack(self, programme: Programme, db: Session, study: Study) -> None:
        publication, id_system = self.publication, self.link.destination.id_system
        content = Published.model_validate(publication.content)
        if (
            id_system
            and content.stands
            and len(patients_called(db, study.site_id, publication.identifier)) > 1
        ):
            raise NotTaken("Two patients have this id, so it could reach the wrong one. Give each their own.")
        self.pdf = papers.report_pdf(programme, db, study) if content.report else None
        self.patient = patient_resource(publication.patient)

    def send(self) -> None:
        self.link.transact(transaction(self.publication, self._own_record() or self.patient, self.pdf))

    def _own_record(self) -> str | None:
        if not (id_system := self.link.destination.id_system):
            return None
        locations = self.link.transact(patient_transaction(self.publication, id_system))
        if not (found := re.search(r"Patient/[A-Za-z0-9.-]{1,64}", " ".join(locations))):
            raise NotTaken("The server did not say which of its patients has this id.")
        return found[0]
