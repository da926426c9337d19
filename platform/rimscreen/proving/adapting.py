"""Adapting the version in force to one camera, from its diagnoses and the readings that are already kept."""

from collections.abc import Callable

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.programme import Programme
from rimscreen.proving import bundles, references
from rimscreen.records.cameras import camera_called
from rimscreen.records.models import choices, fitted_called
from rimscreen.records.research import MAY_SERVE_RESEARCH
from rimscreen.records.tables.models import AdaptationJob, AdaptationRequest, ModelVersion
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
        from_sets = _diagnosed(db, request, references.known("validation"))
        from_hospital = _diagnosed(db, request, references.known("hospital").where(MAY_SERVE_RESEARCH))
    diagnosed = from_sets | from_hospital
    try:
        done = adaptation.adapt(fitted, list(diagnosed.values()))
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
                    fitted_on=sorted({*inherited, *diagnosed}),
                )
            )

    return commit


def _diagnosed(db: Session, request: AdaptationRequest, rows: references.Known) -> dict[int, Diagnosed]:
    eyes = references.eyes_in(db, references.latest(rows, request.camera).limit(MOST_PHOTOGRAPHS))
    eyes = references.unseen_by(db, [request.model], eyes)  # or its scores of them would flatter it
    readings = references.of_each(db, request.model, eyes, "reading")
    return {
        photograph_id: Diagnosed(
            one.patient, one.glaucoma, Reading.model_validate(*readings[photograph_id]), one.eye
        )
        for one in reversed(eyes)
        for photograph_id in one.photograph_ids
        if photograph_id in readings
    }
