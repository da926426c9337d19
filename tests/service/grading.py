"""Studies whose scores a test chooses, whatever model is shipped, and people who grade them."""

import math
import secrets
from functools import cache

import sqlalchemy as sa

from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import now
from rimscreen.grading.protocols import Rules, change_rules
from rimscreen.pathway.placing import place, refresh
from rimscreen.records.cameras import UNNAMED
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.models import Clearance, ModelVersion
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Bundle
from rimscreen_models.results import Disc, Outlines, Reading

SCORES = {
    "low": {"risk": 0.001, "suggestion": "no_refer", "band": "low", "flags": []},
    "middling": {"risk": 0.03, "suggestion": "no_refer", "band": "low", "flags": []},
    "high": {"risk": 0.9, "suggestion": "refer", "band": "high", "flags": []},
    "flagged": {"risk": 0.001, "suggestion": "no_refer", "band": "low", "flags": ["poor_quality"]},
}


def circle(radius, x=300, y=350):
    return [
        (x + radius * math.cos(n * math.pi / 24), y + radius * math.sin(n * math.pi / 24)) for n in range(48)
    ]


@cache
def analysis_of(eye, score):
    outlines = Outlines(disc=circle(50), cup=circle(20, y=340))
    disc = Disc(outlines=outlines, seen_eye=eye, seen_eye_confidence=1, appearance=0, ssgl_vcdr=0.4)
    reading = Reading(model="chosen", width=700, height=700, quality=0.9, disc=disc, reason=None)
    columns = {"model": "chosen", "quality": 0.9}
    if score == "unscored":
        reading = reading.model_copy(update={"disc": None, "reason": "No disc."})
        return columns | {"status": "ungradable", "reading": reading.model_dump(mode="json")}
    assessment = assess(Bundle.load().fitted, reading, eye).model_copy(update=SCORES[score])
    return columns | {
        "status": "scored",
        "reading": reading.model_dump(mode="json"),
        "assessment": assessment.model_dump(mode="json"),
        "eye": eye,
        "risk": assessment.risk,
        "suggestion": assessment.suggestion,
    }


def add_photographs(db, study, **scores):
    if not db.scalar(sa.select(ModelVersion.id).filter_by(name="chosen")):
        db.add(ModelVersion(name="chosen", fitted=Bundle.load().fitted.model_dump(mode="json")))
    uploader_id = db.scalar(sa.select(sa.func.min(User.id)))
    batch = Batch(site_id=study.site_id, uploader_id=uploader_id, closed_at=now())
    db.add(batch)
    db.flush()
    for eye, score in scores.items():
        if score:
            photograph = Photograph(
                site_id=study.site_id,
                batch_id=batch.id,
                sha256=secrets.token_hex(32),
                size=1,
                jobs=[AnalysisJob(state="done", bulk=False)],
                analyses=[Analysis(**analysis_of(eye, score))],
            )
            db.add(photograph)
            db.flush()
            place(db, "worker", photograph.id, study.id, eye, "name")
    refresh(db, "worker", Study.id == study.id)


def add_study(clinic, right="low", left="low", patient=None, visit_date=None):
    """At the site `main`. An eye is one of `SCORES`, "unscored", or None for no photograph."""
    with clinic.database.write() as db:
        site_id = db.scalar(sa.select(Site.id).filter_by(name="main"))
        study = Study(site_id=site_id, visit_date=visit_date)
        if patient:
            known = db.scalar(sa.select(Patient).filter_by(identifier=patient))
            study.patient = known or Patient(site_id=site_id, issuer="", identifier=patient)
        db.add(study)
        db.flush()
        add_photographs(db, study, R=right, L=left)
    return study.id


def add_late_photograph(clinic, study_id, score="low"):
    with clinic.database.write() as db:
        add_photographs(db, db.get_one(Study, study_id), R=score)


def set_rules(clinic, **rules):
    """With no quality sample unless it is asked for, so that nothing is left to chance."""
    with clinic.database.write() as db:
        author = db.scalars(sa.select(User)).first()
        change_rules(db, author, Rules(**{"sample_rate": 0} | rules))
        clear_for_triage(db)


def clear_for_triage(db, model="chosen"):
    """As a survey would, had every site's unnamed camera shown its sensitivity."""
    for site_id in db.scalars(sa.select(Site.id)).all():
        db.add(Clearance(camera=f"{UNNAMED}{site_id}", model=model, triage_risk=0.5, cleared=True, reason=""))


class Team:
    """Two graders and a senior, under double grading."""

    def __init__(self, clinic):
        self.first, self.second = clinic.user("grader", name="first"), clinic.user("grader", name="second")
        self.senior = clinic.user("senior", name="senior")
        set_rules(clinic)


def eyes(right="no_refer", left="no_refer"):
    entries = {"R": right, "L": left}
    return {eye: {"grade": one} if isinstance(one, str) else one for eye, one in entries.items() if one}


def take(person, query=""):
    answer = person.api("POST", f"reviews/next{query}")
    assert answer.status_code in (200, 204), answer.json
    return answer.json if answer.status_code == 200 else None


def post(person, review, action, **body):
    return person.api("POST", f"reviews/{review['id']}/{action}", json=body)


def grade(person, right="no_refer", left="no_refer", **more):
    """Grades whichever study comes next, and returns its review."""
    review = take(person)
    answer = post(person, review, "grade", eyes=eyes(right, left), **more)
    assert answer.status_code == 200, answer.json
    return review
