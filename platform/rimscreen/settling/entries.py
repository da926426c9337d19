"""What a manager's forms and their API calls both take."""

from datetime import date

from pydantic import Field

from rimscreen.core.database import MAX_ID
from rimscreen.core.entry import Entry
from rimscreen.intake import limits
from rimscreen.intake.limits import MAX_IDENTIFIER_LENGTH
from rimscreen.settling.destinations import Destination
from rimscreen.settling.editing import MAX_NAME_LENGTH
from rimscreen_models.results import Eye

ISSUER = "Only where two issuers use the id. For the site's own ids, the site's name."
NUMBER = "The `id` of the candidate whom a preview showed. It is refused if the id no longer means them."


class Place(Entry):
    patient_id: str | None = Field(max_length=MAX_IDENTIFIER_LENGTH, description="None for unidentified.")
    visit_date: date | None = None
    eye: Eye | None = Field(None, description="None keeps it as it is.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)
    patient_number: int | None = Field(None, ge=1, le=MAX_ID, description=NUMBER)
    new_patient: bool | None = Field(
        None, description="If given, it is refused unless the id is new, or is not."
    )
    another_person: bool = Field(
        False, description="Adds a patient, though someone who disagrees has the id."
    )
    with_clinical: bool | None = Field(
        None, description="Whether a visit's clinical data goes to another patient with its last photograph."
    )
    name: str | None = Field(None, max_length=MAX_NAME_LENGTH, description="For a patient who has none.")
    birth_date: date | None = None

    def destination(self) -> Destination:
        return Destination(self.patient_id or None, **self.model_dump(exclude={"patient_id"}))


class Merge(Entry):
    into_patient_id: str = Field(max_length=MAX_IDENTIFIER_LENGTH, description="The id that is kept.")
    issuer: str | None = Field(None, max_length=MAX_IDENTIFIER_LENGTH, description=ISSUER)
    patient_number: int | None = Field(
        None, ge=1, le=MAX_ID, description=f"{NUMBER} Needed if they disagree."
    )

    def destination(self) -> Destination:
        return Destination(self.into_patient_id, issuer=self.issuer, patient_number=self.patient_number)


class Keep(Entry):
    keep: int = Field(ge=1, le=MAX_ID, description="The `id` of the one whose id and details are kept.")


class Join(Entry):
    site: str = Field(min_length=1)
    register_of: str = Field(min_length=1, description="The site whose register it moves into.")


class Erasure(Entry):
    patient_id: str = Field(max_length=limits.MAX_NAME_LENGTH, description="Their own id, to confirm.")


class UnregisteredErasure(Entry):
    patient_id: str = Field(min_length=1, max_length=limits.MAX_NAME_LENGTH)
    site: str | None = None
