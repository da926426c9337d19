"""Model versions: their figures, kept so that no analysis depends on a bundle, and which are in force."""

from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import Session, object_session

from rimscreen.core.programme import Programme
from rimscreen.records.cameras import CAMERA
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.models import ModelChoice, ModelVersion
from rimscreen_models.bundle import Fitted


@dataclass(frozen=True)
class Choices:
    """What admins have put in force. Where they have not, each process runs its installed model."""

    programme: str | None
    by_camera: dict[str, str]

    def of(self, camera: str | None) -> str | None:
        return self.by_camera.get(camera or "") or self.programme

    def of_photograph(self, installed: str) -> sa.ColumnElement[str]:
        usual = sa.literal(self.programme or installed)
        return sa.case(self.by_camera, value=CAMERA, else_=usual) if self.by_camera else usual


def choices(db: Session) -> Choices:
    latest = sa.select(sa.func.max(ModelChoice.id)).group_by(ModelChoice.camera)
    rows = db.execute(sa.select(ModelChoice.camera, ModelChoice.model).where(ModelChoice.id.in_(latest)))
    chosen = dict(rows.all())
    return Choices(chosen.get(None), {camera: model for camera, model in chosen.items() if camera and model})


def keep_version(programme: Programme) -> None:
    """Call before storing an analysis of the installed model."""
    name, fitted = programme.bundle.version, programme.bundle.fitted
    with programme.database.read() as db:
        if db.scalar(sa.select(ModelVersion.id).filter_by(name=name)):
            return
    with suppress(sa.exc.IntegrityError), programme.database.write() as db:  # another process was first
        db.add(ModelVersion(name=name, fitted=fitted.model_dump(mode="json")))


def fitted_called(db: Session, name: str) -> Fitted | None:
    """None for a version that made its analyses before versions were kept, and has not been run since."""
    known: dict[str, Fitted | None] = db.info.setdefault(Fitted, {})
    if name not in known:
        stored = db.scalar(sa.select(ModelVersion.fitted).filter_by(name=name))
        known[name] = Fitted.model_validate(stored) if stored else None
    return known[name]


def fitted_of(analysis: Analysis) -> Fitted | None:
    db = object_session(analysis)
    assert db, "Analyses are read while their session is open."
    return fitted_called(db, analysis.model)
