"""Each model version's figures, kept so that no analysis depends on the bundle that is loaded."""

from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy.orm import object_session

from rimscreen.core.programme import Programme
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.models import ModelVersion
from rimscreen_models.bundle import Fitted


def keep_version(programme: Programme) -> None:
    """Call before storing an analysis of the loaded bundle."""
    name, fitted = programme.bundle.version, programme.bundle.fitted
    with programme.database.read() as db:
        if db.scalar(sa.select(ModelVersion.id).filter_by(name=name)):
            return
    with suppress(sa.exc.IntegrityError), programme.database.write() as db:  # another process was first
        db.add(ModelVersion(name=name, fitted=fitted.model_dump(mode="json")))


def fitted_of(analysis: Analysis) -> Fitted | None:
    """None for a version that made its analyses before versions were kept, and has not been run since."""
    db = object_session(analysis)
    assert db, "Analyses are read while their session is open."
    name = analysis.model
    known: dict[str, Fitted | None] = db.info.setdefault(Fitted, {})
    if name not in known:
        stored = db.scalar(sa.select(ModelVersion.fitted).filter_by(name=name))
        known[name] = Fitted.model_validate(stored) if stored else None
    return known[name]
