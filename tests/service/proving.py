"""Model versions and diagnosed photographs that a test chooses, and the workers' part in proving them."""

import secrets
import shutil

import sqlalchemy as sa

from rimscreen.accounts.tables import User
from rimscreen.core.database import now
from rimscreen.core.jobs import any_due
from rimscreen.proving import adapting, survey
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.models import AdaptationJob, CheckJob, ShadowJob, SurveyJob, ValidationCase
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.bundle import Bundle
from rimscreen_workers import proving
from rimscreen_workers.shelf import Shelf
from tests.service.grading import analysis_of
from tests.service.photographs import zipped

UNNAMED = "(not stated) at site 1"


def other_bundle(folder, name="wary", own_files=False, **files):
    """The shipped model, with a threshold that refers every eye. Returns its version and its ZIP."""
    shipped, folder = Bundle.load(), folder / name
    shipped.copy_files(folder)
    if own_files:  # a comment at the end of a ZIP changes its digest, and nothing else
        (folder / "ssgl.npz").write_bytes((folder / "ssgl.npz").read_bytes()[:-2] + b"\1\0!")
    for file, data in files.items():
        (folder / f"{file}.onnx").write_bytes(data)
    risk = shipped.fitted.risk.model_copy(update={"thresholds": {"sensitivity": 1e-12, "corner": 1e-12}})
    bundle = Bundle.seal(folder, shipped.fitted.model_copy(update={"name": name, "risk": risk}))
    archive = zipped({f"{name}/{file.name}": file.read_bytes() for file in folder.iterdir()}, method=0)
    shutil.rmtree(folder)
    return bundle.version, archive


def prove(clinic):
    """Does what a sweeper and workers would, until none of these jobs waits."""
    programme, shelf = clinic.programme, Shelf(clinic.programme, clinic.analyser)
    work = {
        CheckJob: lambda job: proving.check(programme, job),
        AdaptationJob: lambda job: adapting.carry_out(programme, job.adaptation_id),
        SurveyJob: lambda _: survey.take(programme),
        ShadowJob: lambda job: proving.analyse_in_shadow(shelf, job),
    }
    survey.sweep(clinic.database)
    for _ in range(20):
        for kind, does in work.items():
            proving.take_turn(programme, kind, does)
        with clinic.database.read() as db:
            if not any_due(db, *work):
                return
    raise AssertionError("Jobs still wait")


def add_cases(clinic, cases, camera=None):
    """A validation set that the installed model has read. Each case is a diagnosis and an analysis."""
    with clinic.database.write() as db:
        uploader_id = db.scalar(sa.select(sa.func.min(User.id)))
        batch = Batch(site_id=1, uploader_id=uploader_id, closed_at=now(), purpose="validation")
        db.add(batch)
        db.flush()
        for glaucoma, analysis in cases:
            digest = secrets.token_hex(32)
            photograph = Photograph(
                site_id=1, batch_id=batch.id, sha256=digest, size=1, validation=True, camera=camera
            )
            photograph.analyses = [Analysis(**analysis | {"model": clinic.programme.bundle.version})]
            db.add(photograph)
            db.flush()
            db.add(ValidationCase(photograph_id=photograph.id, person=digest, eye="R", glaucoma=glaucoma))


def cases_scored(**counts):
    return [(True, analysis_of("R", score)) for score, count in counts.items() for _ in range(count)]
