"""What an admin does with model versions: add one, run it in shadow, and put it in force."""

from typing import IO

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.core.programme import Programme
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.proving import bundles, survey
from rimscreen.records.cameras import camera_called
from rimscreen.records.models import choices
from rimscreen.records.tables.models import CheckJob, ModelChoice, ModelVersion

MOST_IN_SHADOW = 2  # each is in every worker's memory


class NewChoice(Entry):
    model: str | None = Field(
        None, description="Leave it out for a camera to follow the programme, or that its installed model."
    )
    camera: str | None = Field(None, description="Leave it out for the whole programme.")
    reason: str = Field(max_length=1000)


class Shadowing(Entry):
    in_shadow: bool = False


def add_version(programme: Programme, user: User, file: IO[bytes]) -> int:
    """It can be used once a worker has tried it. Sending it again mends a stored copy that was lost."""
    with bundles.unzipped(file) as bundle:
        bundles.store_installed(programme)
        bundles.store(programme.objects, bundle)
    with programme.database.write() as db:
        lock_settings(db)
        version = db.scalar(sa.select(ModelVersion).filter_by(name=bundle.version))
        if version is None:
            version = ModelVersion(name=bundle.version, fitted=bundle.fitted.model_dump(mode="json"))
            db.add(version)
            db.flush()
        if version.state in ("figures", "refused"):
            version.state, version.fault = "checking", None
            db.add(CheckJob(version_id=version.id))
            record(db, user, "model_added", model=version.name)
        return version.id


def finish_check(db: Session, version_id: int, fault: str | None) -> None:
    version = db.get_one(ModelVersion, version_id)
    version.state, version.fault = "refused" if fault else "ready", fault


def set_shadow(programme: Programme, user: User, version_id: int, in_shadow: bool) -> None:
    bundles.store_installed(programme)
    with programme.database.write() as db:
        lock_settings(db)
        version = _usable(db, ModelVersion.id == version_id)
        if version.in_shadow == in_shadow:
            return
        running = db.scalars(sa.select(ModelVersion.id).where(ModelVersion.in_shadow)).all()
        if in_shadow and len(running) >= MOST_IN_SHADOW:
            raise Conflict(f"{MOST_IN_SHADOW} versions are in shadow already. Stop one first.")
        version.in_shadow = in_shadow
        record(db, user, "shadow_started" if in_shadow else "shadow_stopped", model=version.name)
        survey.ask(db)


def choice_facts(db: Session) -> Facts:
    chosen = choices(db)
    by_camera = ", ".join(f"{camera}: {model}" for camera, model in sorted(chosen.by_camera.items()))
    return {
        "the programme's model": chosen.programme or "the installed one",
        "cameras' own models": by_camera or "none",
    }


def put_in_force(programme: Programme, user: User, new: NewChoice, seen: Facts | None = None) -> None:
    """For the photographs that are analysed from now on. No analysis or result changes."""
    if not new.reason.strip():
        raise Problem("Give the reason for the change.")
    camera, model = new.camera or None, new.model or None
    bundles.store_installed(programme)
    with programme.database.write() as db:
        lock_settings(db)
        require_unchanged(seen, choice_facts(db))
        if camera:
            camera_called(db, camera)
        version = _usable(db, ModelVersion.name == model) if model else None
        if version and version.camera not in (None, camera):
            raise Conflict(
                f"{model} was adapted to {camera_called(db, version.camera or '')}, and may read others "
                "worse. Put it in force for that camera only."
            )
        chosen = choices(db)
        if model == (chosen.by_camera.get(camera) if camera else chosen.programme):
            return
        if version and camera == version.camera:
            version.in_shadow = False
        db.add(ModelChoice(author_id=user.id, camera=camera, model=model, reason=new.reason.strip()))
        record(db, user, "model_put_in_force", model=model or "", camera=camera or "")
        survey.ask(db)


def _usable(db: Session, which: sa.ColumnElement[bool]) -> ModelVersion:
    version = db.scalar(sa.select(ModelVersion).where(which))
    if version is None:
        raise NotFound("There is no such model version.")
    if version.state != "ready":
        why = {
            "figures": "its bundle is not here. Upload it first",
            "checking": "a worker has yet to check it",
            "refused": "it failed its check",
        }
        raise Conflict(f"{version.name} cannot be used: {why[version.state]}.")
    return version
