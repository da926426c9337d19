"""What the Models page and its API show."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session, joinedload

from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.programme import Programme
from rimscreen.grading.protocols import rules_in_force
from rimscreen.proving import triage
from rimscreen.proving.adapting import AdaptationFigures
from rimscreen.proving.comparison import REFERENCES, VersionComparison, compare
from rimscreen.records.cameras import camera_called, cameras
from rimscreen.records.models import choices, keep_version
from rimscreen.records.tables.models import (
    AdaptationRequest,
    Clearance,
    ModelChoice,
    ModelVersion,
    ShadowJob,
    SurveyJob,
    ValidationCase,
    VersionState,
)
from rimscreen.records.tables.studies import Photograph

MOST_LISTED = 50


class VersionView(BaseModel, from_attributes=True):
    id: int
    name: str
    created_at: datetime
    state: VersionState = Field(description="Only one that is `ready` can be used.")
    fault: str | None
    in_shadow: bool
    camera: str | None = Field(description="That it was adapted to.")


class ClearanceView(BaseModel, from_attributes=True):
    cleared: bool = Field(description="Whether triage may close its studies.")
    reason: str


class CameraView(BaseModel):
    camera: str
    called: str
    model: str
    own_model: bool = Field(description="False if it follows the programme.")
    triage: ClearanceView | None


class ChoiceView(BaseModel):
    created_at: datetime
    author: str
    camera: str | None
    model: str | None
    reason: str


class ValidationSet(BaseModel):
    batch_id: int
    created_at: datetime
    photographs: int
    cases: int


class ModelsView(BaseModel):
    installed: str = Field(description="RIMSCREEN_MODEL, or else the shipped model.")
    in_force: str
    chosen: bool = Field(description="False while the programme runs its installed model.")
    triage_on: bool
    cameras: list[CameraView]
    versions: list[VersionView]
    choices: list[ChoiceView] = Field(description="The latest first.")
    validation_sets: list[ValidationSet]


class AdaptationView(BaseModel, from_attributes=True):
    id: int
    created_at: datetime
    model: str
    figures: AdaptationFigures | None
    candidate: str | None
    fault: str | None = Field(description="It is under way while it has neither this nor a candidate.")


class CameraEvidence(CameraView):
    triage_on: bool
    comparisons: list[VersionComparison]
    adaptations: list[AdaptationView]


class ProvingProgress(BaseModel):
    checking: int
    adapting: int
    in_shadow: bool = Field(description="Whether photographs may still await an analysis in shadow.")


def present_models(programme: Programme) -> ModelsView:
    keep_version(programme)
    with programme.database.read() as db:
        return _present_models(db, programme.bundle.version)


def _present_models(db: Session, installed: str) -> ModelsView:
    chosen, triage_on = choices(db), rules_in_force(db).name == "triage"
    clearances = {(one.camera, one.model): one for one in db.scalars(sa.select(Clearance)) if triage_on}
    changes = sa.select(ModelChoice).options(joinedload(ModelChoice.author)).order_by(ModelChoice.id.desc())
    views = []
    for camera, called in cameras(db).items():
        model = chosen.of(camera) or installed
        clearance = clearances.get((camera, model))
        views.append(
            CameraView(
                camera=camera,
                called=called,
                model=model,
                own_model=camera in chosen.by_camera,
                triage=ClearanceView.model_validate(clearance) if clearance else None,
            )
        )
    return ModelsView(
        installed=installed,
        in_force=chosen.programme or installed,
        chosen=chosen.programme is not None,
        triage_on=triage_on,
        cameras=views,
        versions=[
            VersionView.model_validate(one)
            for one in db.scalars(sa.select(ModelVersion).order_by(ModelVersion.id.desc()))
        ],
        choices=[
            ChoiceView(
                created_at=one.created_at,
                author=one.author.shown_name,
                camera=one.camera,
                model=one.model,
                reason=one.reason,
            )
            for one in db.scalars(changes.limit(MOST_LISTED))
        ],
        validation_sets=_validation_sets(db),
    )


def _validation_sets(db: Session) -> list[ValidationSet]:
    cases = sa.func.count().filter(ValidationCase.glaucoma)
    sets = sa.select(Photograph.batch_id, sa.func.min(Photograph.created_at), sa.func.count(), cases)
    sets = sets.join_from(ValidationCase, Photograph).group_by(Photograph.batch_id)
    return [
        ValidationSet(batch_id=batch_id, created_at=at, photographs=photographs, cases=count)
        for batch_id, at, photographs, count in db.execute(sets.order_by(Photograph.batch_id.desc()))
    ]


def present_camera(db: Session, installed: str, camera: str) -> CameraEvidence:
    called, chosen, rules = camera_called(db, camera), choices(db), rules_in_force(db)
    model = chosen.of(camera) or installed
    for_it = ModelVersion.camera.is_(None) | (ModelVersion.camera == camera)
    candidates = sa.select(ModelVersion.name).where(
        ModelVersion.in_shadow, for_it, ModelVersion.name != model
    )
    models = [model, *db.scalars(candidates.order_by(ModelVersion.id))]
    requests = sa.select(AdaptationRequest).filter_by(camera=camera).order_by(AdaptationRequest.id.desc())
    return CameraEvidence(
        camera=camera,
        called=called,
        model=model,
        own_model=camera in chosen.by_camera,
        triage_on=rules.name == "triage",
        triage=ClearanceView.model_validate(triage.judge(db, camera, model, rules.triage_risk)),
        comparisons=[compare(db, camera, reference, models) for reference in REFERENCES],
        adaptations=[AdaptationView.model_validate(one) for one in db.scalars(requests.limit(5))],
    )


def present_progress(db: Session) -> ProvingProgress:
    count = sa.select(sa.func.count())
    waiting = (
        sa.select(kind.id).where(kind.state.in_(UNFINISHED)).exists() for kind in (ShadowJob, SurveyJob)
    )
    unfinished = AdaptationRequest.candidate.is_(None), AdaptationRequest.fault.is_(None)
    return ProvingProgress(
        checking=db.scalars(count.where(ModelVersion.state == "checking")).one(),
        adapting=db.scalars(count.where(*unfinished)).one(),
        in_shadow=bool(db.scalar(sa.select(sa.or_(*waiting)))),
    )


def cameras_without_triage(db: Session) -> int:
    """Of those in use, while the protocol is triage."""
    stopped = db.scalars(sa.select(sa.func.count()).where(~Clearance.cleared)).one()
    return stopped if stopped and rules_in_force(db).name == "triage" else 0
