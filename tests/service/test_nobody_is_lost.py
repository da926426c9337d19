"""Whatever happens, in whatever order, every open study is on a failsafe list."""

import random
from collections import defaultdict
from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from rimscreen.core.database import now
from rimscreen.follow_up import dismissals, look_backs
from rimscreen.follow_up.lists import LISTS
from rimscreen.pathway.placing import refresh
from rimscreen.records.register import patients_called, study_for
from rimscreen.records.tables.changes import Change
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Decision
from rimscreen.records.tables.intake import Batch
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.trail.verification import faults
from tests.service.grading import SCORES, Team, add_photographs, eyes, post, set_rules, take

DAYS = [date(2024, 1, 1) + timedelta(days=days) for days in (0, 10, 30, 200, 400)]
PATIENTS = ["A", "B", "C", "D", "E"]
VERDICTS = ["no_refer", "no_refer", "no_refer", "ungradable", "ungradable", "refer"]
STEPS = 150


class History:
    """Each method is something that users do. Many are refused, as they would be."""

    def __init__(self, clinic, seed):
        self.clinic, self.random, self.pick = clinic, (dice := random.Random(seed)), dice.choice
        self.team, self.admin = Team(clinic), clinic.user("admin")
        set_rules(clinic, name="single")

    def call(self, path, **body):
        assert self.admin.api("POST", path, json=body).status_code in (200, 201, 204, 400, 404, 409), path

    def any(self, table, **where):
        return self.pick([row.id for row in self.clinic.rows(table, **where)] or [1])

    def photograph(self):
        scores = {eye: self.pick([*SCORES, "unscored", None]) for eye in "RL"}
        with self.clinic.database.write() as db:
            name = self.pick([*PATIENTS, None])
            patient = name and (
                next(iter(patients_called(db, 1, name)), None) or Patient(site_id=1, identifier=name)
            )
            add_photographs(db, study_for(db, 1, patient, patient and self.pick(DAYS)), **scores)

    def hold_up(self):
        """A study goes back to being analysed, and all that were held up before go on."""
        with self.clinic.database.write() as db:
            db.execute(sa.update(Batch).values(closed_at=now()))
            db.execute(sa.update(Batch).filter_by(id=self.any(Batch)).values(closed_at=None))
            refresh(db, "worker", sa.true())

    def grade(self):
        person = self.pick([self.team.first, self.team.second, self.team.senior])
        if review := take(person):
            entry = {"eyes": eyes(self.pick(VERDICTS)), "urgent": self.random.random() < 0.1}
            assert post(person, review, "grade", **entry).status_code == 200

    def follow_up(self):
        track, step = self.pick(
            [("referral", step) for step in ("sent", "attended", "closed", "reopened")]
            + [("recall", step) for step in ("booked", "closed")]
        )
        study_id = self.any(Study, outcome=self.pick(["refer", "ungradable"]))
        self.call(f"studies/{study_id}/{track}", step=step, reason="declined", day=str(now().date()))

    def amend(self):
        self.call(f"studies/{self.any(Study)}/amendments", eyes=eyes(self.pick(VERDICTS)), reason="Why not")

    def move(self):
        place = {
            "patient_id": self.pick(PATIENTS),
            "visit_date": str(self.pick(DAYS)),
            "eye": self.pick("RL"),
        }
        self.call(f"photographs/{self.any(Photograph)}/move", **place)

    def undo(self):
        self.call(f"changes/{self.any(Change)}/undo")

    def look_back(self):
        self.call("look-backs", **self.pick([{"grader": "first"}, {"model": "chosen"}]))

    def rarely(self):
        patient = self.any(Patient)
        self.pick(
            [
                lambda: self.call(f"patients/{patient}/merge", into_patient_id=self.pick(PATIENTS)),
                lambda: self.call(f"patients/{patient}/erase", patient_id=self.pick(PATIENTS)),
                lambda: self.call(f"studies/{self.any(Study)}/absent-eye", eye=self.pick(["L", None])),
                lambda: set_rules(self.clinic, name=self.pick(["single", "double", "triage"])),
                lambda: look_backs.feed(self.clinic.database, seconds=60),
            ]
        )()

    def happen(self):
        deeds = {self.grade: 14, self.photograph: 4, self.follow_up: 6, self.rarely: 2, self.look_back: 0.3}
        deeds |= dict.fromkeys([self.amend, self.move, self.undo, self.hold_up], 1)
        self.random.choices(list(deeds), list(deeds.values()))[0]()


def where_it_belongs(study, studies, steps, decisions):
    """The lists of which it must be on one, worked out from its history and not as the lists do it."""
    if study.outcome is None:
        return {"analysing"} if study.state == "analysing" else {"grading", "arbitration"}
    if study.outcome == "no_refer":
        return set()
    others = [one for one in studies if study.patient_id and one.patient_id == study.patient_id]
    earlier = sorted((one for one in others if one.visit_date < study.visit_date), key=lambda s: s.visit_date)
    twice = study.retaken or (earlier and earlier[-1].outcome == "ungradable")
    referred = study.outcome == "refer" or twice
    if not referred and any(one.visit_date > study.visit_date for one in others):
        return set()  # they came back, and that visit is followed up instead
    last = steps[-1] if steps else None
    overtaken = last and any(d.created_at > last.created_at and d.outcome != last.outcome for d in decisions)
    if (
        last
        and last.outcome == study.outcome
        and not overtaken
        and (last.track == "referral" or not referred)
    ):
        if last.step in ("attended", "closed"):
            return set()
        if last.step == "sent":
            return {"sent"}
    return {"referrals", "urgent-referrals"} if referred else {"recalls", "booked"}


@pytest.mark.parametrize(("stack", "seed"), [("embedded", 1), ("embedded", 2), ("scale", 3)])
def test_every_open_study_is_on_a_list(clinic, seed):
    history, met = History(clinic, seed), set()
    for number in range(STEPS):
        history.happen()
        if number % 3:
            continue
        lists = defaultdict(set)
        with clinic.database.read() as db:
            for name in LISTS:
                for row in db.execute(dismissals.rows_of(db, history.admin.user, name)):
                    lists[row.study_id].add(name)
        everyone, steps, decisions = (clinic.rows(table) for table in (Study, FollowUp, Decision))
        studies = [study for study in everyone if study.state in ("ready", "analysing")]
        for study in studies:
            study.retaken = any(one.retake_of_id == study.id and one.state == "empty" for one in everyone)
            own = ([row for row in rows if row.study_id == study.id] for rows in (steps, decisions))
            expected = where_it_belongs(study, studies, *own)
            assert not expected or expected & lists[study.id], (number, study.id)
            met |= expected & lists[study.id]
    assert {"grading", "referrals"} <= met
    assert list(faults(clinic.programme)) == []
