"""Who is who, as a manager is shown it before a move or a merge. No result is in it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.accounts.tables import Site, User
from rimscreen.core.paging import Paging, page_of
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme
from rimscreen.intake.arrivals import Arrival
from rimscreen.intake.batches import check_visit
from rimscreen.records.people import Detail, Person, disagreements
from rimscreen.records.register import surviving
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient, Twins, key_of
from rimscreen.records.tables.studies import Study
from rimscreen.records.twins import undecided
from rimscreen.settling import queries
from rimscreen.settling.actions import site_for_move
from rimscreen.settling.destinations import Destination, candidates, said_of
from rimscreen.settling.joining import Overlap
from rimscreen.settling.merging import others_called
from rimscreen.views.shown import note_view, showing
from rimscreen.views.studies import PatientView
from rimscreen_models.dicom import Sex

EXAMPLES = 10


class PatientDetails(PatientView):
    sex: Sex | None
    address: str | None
    language: str | None
    doctor: str | None
    doctor_address: str | None


class PatientCard(PatientDetails):
    sites: list[str]
    visits: list[date | None] = Field(description="Oldest first.")
    disagrees: list[Detail] = Field(description="With the patient or file that would go to them.")


class PatientPreview(BaseModel):
    patient: PatientCard | None = Field(description="Whose it is now.")
    candidates: list[PatientCard] = Field(description="Whom the id means. More than one only for twins.")
    new_patient: bool = Field(description="Nobody has the id, so a patient would be added.")
    name: str | None = Field(description="Of the file or patient that would go to them.")
    birth_date: date | None


class TwinsView(BaseModel):
    id: int
    patients: list[PatientCard]


class TwinsList(BaseModel):
    twins: list[TwinsView]
    next: int | None


class JoinView(BaseModel):
    moving: list[str] = Field(description="The site, and any that already share its register.")
    staying: list[str]
    patients: int = Field(description="At the moving sites.")
    agree: int = Field(description="Ids in both, with a name or birth date in common. They are merged.")
    unchecked: int = Field(description="Ids in both, with nothing to compare. They are merged.")
    disagree: int = Field(description="They go on the failsafe list `twins`.")
    parted: int = Field(description="A manager has said that they are two people, and they stay so.")
    examples: list[list[PatientCard]] = Field(description="A few of those who disagree.")


def preview_accept(programme: Programme, user: User, line_id: int, asked: Destination) -> PatientPreview:
    with showing(programme, user) as db:
        return _noted(db, _of_accept(db, queries.get(db, user, Line, line_id), asked), line_id=line_id)


def preview_move(programme: Programme, user: User, photograph_id: int, asked: Destination) -> PatientPreview:
    with showing(programme, user) as db:
        return _noted(db, _of_move(db, user, photograph_id, asked))


def preview_merge(programme: Programme, user: User, number: int, identifier: str) -> PatientPreview:
    with showing(programme, user) as db:
        patient = surviving(db, queries.get(db, user, Patient, number))
        return _noted(db, _present(db, patient, others_called(db, patient, identifier), Person.of(patient)))


def accept_needs_preview(db: Session, user: User, line_id: int, asked: Destination) -> bool:
    """The list has already shown whom the file's own id means, unless that is in doubt."""
    line = queries.get(db, user, Line, line_id)
    if key_of(asked.patient_identifier) not in (None, line.patient_key):
        return True
    found = _of_accept(db, line, asked).candidates
    return len(found) > 1 or any(one.disagrees for one in found)


def move_needs_preview(db: Session, user: User, photograph_id: int, asked: Destination) -> bool:
    preview = _of_move(db, user, photograph_id, asked)
    return preview.new_patient or any(one != preview.patient for one in preview.candidates)


def view_details(programme: Programme, user: User, number: int) -> PatientDetails:
    """For one who was merged, those of the patient who was kept."""
    with showing(programme, user) as db:
        patient = surviving(db, queries.get(db, user, Patient, number))
        note_view(db, "patient_viewed", patient_id=patient.id)
        return PatientDetails.model_validate(patient)


def view_twins(programme: Programme, user: User, paging: Paging) -> TwinsList:
    with showing(programme, user) as db:
        page = page_of(db, undecided(user), paging, newest_first=False)
        shown = [row.id for row in page.rows]
        note_view(db, "failsafe_listed", list="twins", twins_ids=shown)
        return TwinsList(twins=present_twins(db, shown), next=page.next)


def view_join(programme: Programme, user: User, overlap: Overlap) -> JoinView:
    with showing(programme, user) as db:
        view = _present_join(db, overlap)
        if shown := [one.id for cards in view.examples for one in cards]:
            note_view(db, "patient_viewed", patient_ids=shown)
        return view


def _noted(db: Session, preview: PatientPreview, **details: int) -> PatientPreview:
    patient_ids = [one.id for one in (preview.patient, *preview.candidates) if one]
    note_view(db, "patient_viewed", None, patient_ids=patient_ids, **details)
    return preview


def _of_accept(db: Session, line: Line, asked: Destination) -> PatientPreview:
    if line.status != "held":
        raise Conflict("The file is no longer held.")
    return _preview(db, line.site_id, asked, said_of(asked, Arrival.model_validate(line.held)), None)


def _of_move(db: Session, user: User, photograph_id: int, asked: Destination) -> PatientPreview:
    photograph = get_photograph(db, user, photograph_id)
    present = photograph.placement.study.patient if photograph.placement else None
    said = Person.of(present) if present else Person()
    return _preview(db, site_for_move(db, user, photograph), asked, said, present)


def _preview(
    db: Session, site_id: int, asked: Destination, said: Person, present: Patient | None
) -> PatientPreview:
    check_visit(asked.patient_identifier, asked.visit_date)
    if asked.patient_identifier is None:
        return _present(db, present, [], said).model_copy(update={"new_patient": False})
    return _present(db, present, candidates(db, site_id, asked.patient_identifier, present), said)


def _present(db: Session, present: Patient | None, found: Sequence[Patient], said: Person) -> PatientPreview:
    cards = Cards(db, [*found, *([present] if present else [])])
    return PatientPreview(
        patient=cards.of(present, Person()) if present else None,
        candidates=[cards.of(one, said) for one in found],
        new_patient=not found,
        name=said.name,
        birth_date=said.birth_date,
    )


def present_twins(db: Session, twins_ids: Sequence[int]) -> list[TwinsView]:
    rows = db.scalars(sa.select(Twins).where(Twins.id.in_(twins_ids)).order_by(Twins.id)).all()
    pairs = _pairs(db, [(one.other_id, one.patient_id) for one in rows])
    return [TwinsView(id=one.id, patients=cards) for one, cards in zip(rows, pairs, strict=True)]


def _present_join(db: Session, overlap: Overlap) -> JoinView:
    doubtful = sorted(ids for ids, verdict in overlap.pairs.items() if verdict == "disagree")
    return JoinView(
        moving=[site.name for site in overlap.moving],
        staying=[site.name for site in overlap.staying],
        patients=overlap.patients,
        **{verdict: overlap.counts[verdict] for verdict in ("agree", "unchecked", "disagree", "parted")},
        examples=_pairs(db, doubtful[:EXAMPLES]),
    )


def _pairs(db: Session, pairs: Sequence[tuple[int, int]]) -> list[list[PatientCard]]:
    wanted = sa.select(Patient).where(Patient.id.in_([number for ids in pairs for number in ids]))
    patients = {one.id: one for one in db.scalars(wanted.options(joinedload(Patient.site)))}
    cards = Cards(db, list(patients.values()))
    both = [(patients[one], patients[other]) for one, other in pairs]
    return [[cards.of(one, other), cards.of(other, one)] for one, other in both]


class Cards:
    def __init__(self, db: Session, patients: Sequence[Patient]) -> None:
        self.visits: dict[int | None, list[tuple[date | None, str]]] = defaultdict(list)
        for patient_id, day, site in db.execute(
            sa.select(Study.patient_id, Study.visit_date, Site.name)
            .join(Study.site)
            .where(Study.patient_id.in_([one.id for one in patients]), Study.state != "empty")
            .order_by(Study.visit_date)
        ):
            self.visits[patient_id].append((day, site))

    def of(self, patient: Patient, against: Person | Patient) -> PatientCard:
        visits = self.visits[patient.id]
        return PatientCard(
            **dict(PatientDetails.model_validate(patient)),
            sites=list(dict.fromkeys([patient.site.name, *(site for _, site in visits)])),
            visits=[day for day, _ in visits],
            disagrees=disagreements(patient, against),
        )
