"""A programme of two sites and one register, in which things happen at random. Many are refused."""

import itertools
import random
from datetime import date, timedelta
from typing import get_args

import sqlalchemy as sa

from rimscreen.accounts.actions import add_site
from rimscreen.core.database import now
from rimscreen.follow_up import look_backs
from rimscreen.grading import closing
from rimscreen.pathway.placing import refresh
from rimscreen.records.register import patients_called, study_for
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import Circumstance, RecallNote
from rimscreen.records.tables.studies import Photograph, Study
from tests.service.grading import (
    SCORES,
    Team,
    add_photographs,
    analysis_of,
    circle,
    eyes,
    post,
    set_rules,
    take,
)
from tests.service.photographs import fundus

DAYS = [date(2024, 1, 1) + timedelta(days=days) for days in (0, 10, 200, 400)]
SITES = {"main": 1, "north": 2}
VERDICTS = ["no_refer", "no_refer", "ungradable", "ungradable", "refer"]
OFTEN = {"grade": 14, "photograph": 3, "follow_up": 4, "amend": 2, "move": 2.5, "undo": 1.5}
OFTEN |= dict.fromkeys(["upload", "rescore", "merge", "settle", "look_back", "sweep"], 0.8)
OFTEN |= dict.fromkeys(["hold_up", "absent_eye", "change_protocol", "erase"], 0.4)
OFTEN |= {"post_letters": 4, "letter_step": 1, "recall_note": 2, "pressure": 2.5}


class Happenings:
    def __init__(self, clinic, seed):
        self.clinic, self.random, self.pick = clinic, (dice := random.Random(seed)), dice.choice
        self.team, self.admin = Team(clinic), clinic.user("admin")
        with clinic.database.write() as db:
            add_site(db, "command_line", "north", "main")
        self.graders = [self.team.first, self.team.second, self.team.senior]
        self.graders += [clinic.user(role, "north") for role in ("grader", "senior")]
        self.managers = [self.admin, self.admin, *(clinic.user("manager", site) for site in SITES)]
        self.numbers = itertools.count(100)
        self.patients, self.erased = [self.new_id() for _ in range(4)], []
        set_rules(clinic, name="single")

    def happen(self):
        """Returns what it was."""
        (deed,) = self.random.choices(list(OFTEN), list(OFTEN.values()))
        self.study_id = None  # that a person acted on
        getattr(self, deed)()
        return deed

    def new_id(self):
        return f"quill{next(self.numbers)}"

    def site(self):
        return self.pick(["main", "main", "north"])

    def manage(self, path, **body):
        """As an admin, or as the manager of either site."""
        return self.call(path, self.pick(self.managers), **body)

    def call(self, path, person=None, **body):
        status = (person or self.admin).api("POST", path, json=body).status_code
        assert status in (200, 201, 204, 400, 404, 409), path
        return status < 300

    def any(self, table, **where):
        return self.pick(self.clinic.rows(table, **where) or [table(id=1)])

    def upload(self):
        patient, number = self.pick(self.patients), next(self.numbers)
        files = {f"{patient}/{eye}.jpg": fundus(eye, number=number) for eye in self.pick(["R", "RL"])}
        self.admin.upload(files, site=self.site(), patient_id=patient, visit_date=str(self.pick(DAYS)))
        self.clinic.analyse()

    def photograph(self):
        scores = {eye: self.pick([*SCORES, "unscored", None]) for eye in "RL"}
        with self.clinic.database.write() as db:
            name, site_id = self.pick([*self.patients, None]), SITES[self.site()]
            known = name and patients_called(db, site_id, name)
            patient = name and (known[0] if known else Patient(site_id=site_id, issuer="", identifier=name))
            add_photographs(db, study_for(db, site_id, patient, patient and self.pick(DAYS)), **scores)

    def rescore(self):
        model = f"later-{next(self.numbers)}"
        with self.clinic.database.write() as db:
            for photograph in db.scalars(sa.select(Photograph).filter_by(erased=False)).all():
                made = analysis_of(self.pick("RL"), self.pick([*SCORES, "unscored"]))
                if photograph.analyses:
                    db.add(Analysis(photograph_id=photograph.id, **made | {"model": model}))

    def hold_up(self):
        """A study goes back to being analysed, and all that were held up before go on."""
        with self.clinic.database.write() as db:
            db.execute(sa.update(Batch).values(closed_at=now()))
            db.execute(sa.update(Batch).filter_by(id=self.any(Batch).id).values(closed_at=None))
            refresh(db, "worker", sa.true())

    def grade(self):
        person = self.pick(self.graders)
        if review := take(person):
            entry = {"eyes": eyes(self.pick(VERDICTS), self.pick(["no_refer", "no_refer", *VERDICTS]))}
            if self.random.random() < 0.15:
                self.call(f"reviews/{review['id']}/impression", person, **entry)
                drawn = {"disc": circle(50), "cup": circle(self.random.randrange(10, 45))}
                for photograph in person.get(f"reviews/{review['id']}")["study"]["eyes"]["R"][:1]:
                    self.call(
                        f"reviews/{review['id']}/corrections",
                        person,
                        photograph_id=photograph["id"],
                        outlines=drawn,
                    )
            entry["review_months"] = self.pick([None, None, None, 6])
            entry["urgent"] = self.random.random() < 0.15
            assert post(person, review, "grade", **entry).status_code == 200

    def follow_up(self):
        follow_up = self.any(FollowUp)
        track, step = self.pick(
            [("referral", "sent")] * 3
            + [
                (follow_up.track or "recall", step)
                for step in ("booked", "attended", "closed", "reopened", "told")
            ]
        )
        self.study_id = follow_up.study_id or 1
        said = {"step": step, "reason": self.pick(["declined", "no_show", "died"]), "day": str(now().date())}
        if step == "attended":
            said["right"] = self.pick(["glaucoma", "normal", None])
        self.call(f"studies/{self.study_id}/{track}", **said)

    def pressure(self):
        """Entered at any time, even with no photograph, and sometimes put right."""
        raised = self.random.random() < 0.6
        self.study_id = (self.any(Study).id if raised else self.any(Examination, raised=True).study_id) or 1
        path = f"studies/{self.study_id}/clinical"
        self.call(path, right_pressure=30 if raised else 16, confirmed=True)
        if not raised:
            self.call(f"{path}/withdrawal", reason="Mistyped")

    def post_letters(self):
        """Some mailings lie about for a while, and some are put back."""
        self.manage("mailings", site=self.site())
        if step := self.pick(["sent", "sent", "put_back", None]):
            self.call(f"mailings/{self.any(Letter, state='printed').mailing_id or 1}", step=step)

    def letter_step(self):
        state, step = self.pick([("owed", "told"), ("sent", "again"), ("overtaken", "put_back")])
        self.manage(f"letters/{self.any(Letter, state=state).id}", step=step)

    def recall_note(self):
        if self.pick([True, False]):
            self.manage(
                f"patients/{self.any(Patient).id}/recall", circumstance=self.pick(get_args(Circumstance))
            )
        else:
            note = self.any(RecallNote, undone_at=None)
            self.manage(f"patients/{note.patient_id or 1}/recall/{note.id}/undo")

    def amend(self):
        self.study_id = self.any(Study).id
        amendment = {"eyes": eyes(self.pick(VERDICTS)), "other_disease": self.pick([None, None, False, True])}
        self.call(f"studies/{self.study_id}/amendments", **amendment, reason="Looked again")

    def settle(self):
        refer = self.pick([None, "routine"])
        self.call(f"flags/{self.any(Flag, settled_at=None).id}/settle", action="Phoned", refer=refer)

    def move(self):
        place = {"patient_id": self.pick(self.patients), "visit_date": str(self.pick(DAYS))}
        self.manage(f"photographs/{self.any(Photograph).id}/move", **place, eye=self.pick(["R", "L", None]))

    def merge(self):
        self.manage(f"patients/{self.any(Patient).id}/merge", into_patient_id=self.pick(self.patients))

    def undo(self):
        latest = self.clinic.rows(Change, undone_at=None)[-3:] or [Change(id=1)]
        self.manage(f"changes/{self.pick(latest).id}/undo")

    def look_back(self):
        self.call("look-backs", **self.pick([{"grader": "first"}, {"model": "chosen"}]))

    def absent_eye(self):
        self.call(f"studies/{self.any(Study).id}/absent-eye", eye=self.pick(["L", None]))

    def change_protocol(self):
        self.call("protocol", name=self.pick(["single", "single", "double", "triage"]))

    def sweep(self):
        look_backs.feed(self.clinic.database, seconds=60)
        closing.sweep(self.clinic.database)

    def erase(self):
        patient = self.any(Patient, erased_at=None, merged_into_id=None)
        everyone = {one.id: one.identifier for one in self.clinic.rows(Patient, erased_at=None)}
        if self.call(f"patients/{patient.id}/erase", patient_id=patient.identifier or "nobody"):
            gone = [
                everyone[one.id] for one in self.clinic.rows(Patient) if one.erased_at and one.id in everyone
            ]
            self.erased += gone
            self.patients = [self.new_id() if one in gone else one for one in self.patients]
