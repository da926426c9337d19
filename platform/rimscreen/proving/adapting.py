"""Adapting the version in force to one camera, from its diagnoses and the readings that are already kept."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.registers import sites_sharing
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.programme import Programme
from rimscreen.proving import bundles, references
from rimscreen.proving.references import KnownEye
from rimscreen.records.cameras import camera_called
from rimscreen.records.models import choices, fitted_called
from rimscreen.records.research import HAS_OPTED_OUT, MAY_SERVE_RESEARCH
from rimscreen.records.tables.intake import Line, ManifestRow
from rimscreen.records.tables.models import AdaptationJob, AdaptationRequest, ModelVersion
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph
from rimscreen_models import adaptation
from rimscreen_models.adaptation import Diagnosed
from rimscreen_models.results import Reading

MOST_PHOTOGRAPHS = 1000  # from each reference: the latest
ONLY_THE_REFERRED = (
    "Some of the diagnoses are the hospital's, which sees only the referred. So the new threshold may miss "
    "early cases. Run the candidate in shadow, and check it against graders' grades and a new validation set."
)


class NewAdaptation(Entry):
    camera: str


class AdaptationFigures(BaseModel):
    photographs: int
    patients: int
    before: dict[str, float]
    after: dict[str, float]  # cross-validated by patient
    gain: tuple[float, float]
    warnings: list[str]


def start(programme: Programme, user: User, camera: str) -> int:
    bundles.store_installed(programme)
    with programme.database.write() as db:
        lock_settings(db)
        camera_called(db, camera)
        under_way = sa.select(AdaptationRequest.id).filter_by(camera=camera, candidate=None, fault=None)
        if request_id := db.scalar(under_way):
            return request_id
        model = choices(db).of(camera) or programme.bundle.version
        request = AdaptationRequest(author_id=user.id, camera=camera, model=model)
        db.add(request)
        db.flush()
        db.add(AdaptationJob(adaptation_id=request.id))
        record(db, user, "adaptation_started", camera=camera, model=model)
        return request.id


def fail(db: Session, request_id: int, fault: str | None) -> None:
    db.get_one(AdaptationRequest, request_id).fault = fault


def carry_out(programme: Programme, request_id: int) -> Callable[[Session], None]:
    """Does the slow fitting, and returns what is to be committed."""
    with programme.database.read() as db:
        request = db.get_one(AdaptationRequest, request_id)
        fitted = fitted_called(db, request.model)
        assert fitted
        from_sets = _teachers(db, request, references.known("validation").where(~_names_one_who_opted_out()))
        from_hospital = _teachers(db, request, references.known("hospital").where(MAY_SERVE_RESEARCH))
        diagnosed = _diagnosed(db, request.model, [*from_sets, *from_hospital])
    marks = {mark for one in (*from_sets, *from_hospital) for mark in one.marks}
    try:
        done = adaptation.adapt(fitted, diagnosed)
    except ValueError as error:
        fault = str(error)
        return lambda db: fail(db, request_id, fault)
    figures = AdaptationFigures(
        photographs=done.photographs,
        patients=done.patients,
        before=done.before._asdict(),
        after=done.after._asdict(),
        gain=done.gain,
        warnings=[one for one in (done.warning, ONLY_THE_REFERRED if from_hospital else None) if one],
    )

    def commit(db: Session) -> None:
        lock_settings(db)
        request = db.get_one(AdaptationRequest, request_id)
        request.figures = figures.model_dump(mode="json")
        if done.fitted is None:
            request.fault = "That is no sure gain, so there is no candidate. Keep the version in force."
            return
        request.candidate = name = done.fitted.version
        if not db.scalar(sa.select(ModelVersion.id).filter_by(name=name)):
            inherited = db.scalar(sa.select(ModelVersion.fitted_on).filter_by(name=request.model)) or []
            db.add(
                ModelVersion(
                    name=name,
                    fitted=done.fitted.model_dump(mode="json"),
                    state="ready",  # its files are its parent's
                    camera=request.camera,
                    fitted_on=sorted({*inherited, *marks}),
                )
            )

    return commit


def _names_one_who_opted_out() -> sa.ColumnElement[bool]:
    """A set's ids may be of another numbering, but leaving out a stranger does no harm."""
    rows = sa.select(ManifestRow.id).join(Line, Line.id == ManifestRow.line_id)
    named = rows.join(Patient, Patient.key == ManifestRow.patient_key).where(
        Line.photograph_id == Photograph.id, Patient.site_id.in_(sites_sharing(ManifestRow.site_id))
    )
    return named.where(HAS_OPTED_OUT).correlate(Photograph).exists()


def _teachers(db: Session, request: AdaptationRequest, rows: references.Known) -> list[KnownEye]:
    eyes = references.eyes_in(db, references.latest(rows, request.camera).limit(MOST_PHOTOGRAPHS))
    return references.unseen_by(db, [request.model], eyes)[::-1]  # or its scores of them would flatter it


def _diagnosed(db: Session, model: str, eyes: Sequence[KnownEye]) -> list[Diagnosed]:
    readings = references.of_each(db, model, eyes, "reading")
    return [
        Diagnosed(one.patient, one.glaucoma, Reading.model_validate(*readings[photograph_id]), one.eye)
        for one in eyes
        for photograph_id in one.photograph_ids
        if photograph_id in readings
    ]
