"""Whatever happens, in whatever order: results stay, people are told them, and nobody is lost."""

import os
import random
from collections import defaultdict

import pytest
import sqlalchemy as sa

from rimscreen.follow_up import dismissals
from rimscreen.follow_up.lists import LISTS
from rimscreen.grading import rounds
from rimscreen.records import publishing
from rimscreen.records.examinations import is_raised
from rimscreen.records.published import Published
from rimscreen.records.results import results_of
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import Study
from rimscreen.tables import metadata
from rimscreen.trail.verification import faults
from tests.service.contacts import Contacts, check_everyone_is_due_or_out, check_letters
from tests.service.happenings import Happenings

STEPS = 150
MORE_SEEDS = [("embedded", int(seed)) for seed in os.environ.get("MORE_SEEDS", "").split()]
LIST_OF = {
    ("referral", "open"): {"referrals", "urgent-referrals"},
    ("referral", "sent"): {"sent"},
    ("referral", "to_tell"): {"withdrawn"},
    ("recall", "open"): {"recalls"},
    ("recall", "booked"): {"booked"},
}
DECIDING_NOTHING = {"rescore", "look_back", "follow_up", "absent_eye", "erase"}
DECIDING_NOTHING |= {"post_letters", "letter_step", "recall_note"}


class Moment:
    """The programme between two happenings."""

    def __init__(self, clinic, user):
        with clinic.database.read() as db:
            self.lists = defaultdict(set)
            for name in LISTS:
                for row in db.execute(dismissals.rows_of(db, user, name)):
                    self.lists[row.study_id].add(name)
            self.studies = {study.id: study for study in db.scalars(sa.select(Study))}
            self.shown = [study for study in self.studies.values() if study.state in ("analysing", "ready")]
            self.photographs = {
                study.id: {one.photograph_id for one in study.placements} for study in self.shown
            }
            self.decisions = db.execute(sa.select(Decision.__table__).order_by(Decision.id)).all()
            self.follow_ups = {one.id: one for one in db.scalars(sa.select(FollowUp))}
            self.in_a_round = set(db.scalars(sa.select(Grading.study_id).where(Grading.waits)))
            self.results = results_of(db, self.shown)
            self.figures = {
                result.decision.id: [
                    (one.photograph.id, one.eye, one.assessment) for one in result.photographs
                ]
                for result in self.results.values()
                if result.decision
            }
            self.raised = set(db.scalars(sa.select(Study.id).where(is_raised())))
            self.contacts = Contacts(db)
            self.suspected = self._suspected()

    def _suspected(self):
        """The photographs of each eye that a result refers."""
        return {
            one.photograph.id
            for result in self.results.values()
            if result.decision and result.decision.grade
            for one in result.photographs
            if one.eye and result.decision.grade.verdicts[one.eye] == "refer"
        }

    def awaited(self):
        return [one for one in self.follow_ups.values() if (one.track, one.state) in LIST_OF]

    def visits_beside(self, study):
        return [one for one in self.shown if study.patient_id and one.patient_id == study.patient_id]

    def homes_of(self, photographs):
        return [self.studies[study_id] for study_id, own in self.photographs.items() if own & photographs]


def check_results(before, after, deed):
    assert after.decisions[: len(before.decisions)] == before.decisions
    assert deed not in DECIDING_NOTHING or after.decisions == before.decisions
    for decision_id in before.figures.keys() & after.figures.keys():
        assert after.figures[decision_id] == before.figures[decision_id]
    for study in after.shown:
        assert study.outcome == after.results[study.id].outcome
        was = before.results.get(study.id)
        for_pressure = was and was.decision and was.decision.reasons == ["pressure"]
        if for_pressure and study.id not in after.raised and deed in ("pressure", "undo"):
            continue  # it was put right
        if was and was.outcome and not study.outcome:  # only as a photograph leaves
            assert before.photographs[study.id] - after.photographs[study.id]
        if was and was.outcome == "refer" != study.outcome:
            assert deed in ("amend", "undo")


def check_nobody_left_a_list(before, after, deed, acted_on):
    for was in before.awaited():
        now, study = after.follow_ups[was.id], before.studies[was.study_id]
        if (now.track, now.state) in LIST_OF or was.study_id == acted_on:
            continue
        if deed == "erase" and after.studies[study.id].state in ("erased", "empty"):
            continue
        photographs = before.photographs.get(study.id, set())
        homes = after.homes_of(photographs) or [after.studies[study.id]]
        if any(
            one.track in ("referral", was.track) and one.study_id in {home.id for home in homes}
            for one in after.awaited()
        ):
            continue  # another has taken its place
        if deed == "undo" and not (was.track == "referral" and was.reason == "ungradable"):
            continue  # a manager has taken back the change that brought it
        assert was.track == "recall", (deed, was.id)
        theirs = [one for home in homes for one in after.visits_beside(home) or [home]]
        came_back = any(
            after.photographs.get(one.id, set()) - photographs
            for one in theirs
            if one in homes or one.visit_date > min(home.visit_date for home in homes)
        )
        referred = any(after.results[home.id].referral for home in homes if home.id in after.results)
        assert came_back or referred, (deed, was.id)


def check_a_raised_pressure_refers(moment):
    """At once, or with the first outcome of the photographs that are being graded."""
    for study_id in moment.raised:
        outcome = moment.studies[study_id].outcome
        assert outcome == "refer" or (outcome is None and moment.photographs[study_id]), study_id


def check_referrals_follow_their_photographs(suspected, moment):
    for study in moment.homes_of(suspected):
        assert study.outcome == "refer", study.id


def check_everyone_who_waits_is_listed(moment):
    for follow_up in moment.awaited():
        assert LIST_OF[follow_up.track, follow_up.state] & moment.lists[follow_up.study_id]
    for study in moment.shown:
        result, lists = moment.results[study.id], moment.lists[study.id]
        if study.outcome == "refer":
            assert result.referral, study.id
        if study.state == "analysing":
            assert "analysing" in lists
        elif study.outcome is None or study.id in moment.in_a_round:
            assert lists & {"grading", "arbitration"}, study.id
        elif study.outcome == "ungradable":
            came_back = any(one.visit_date > study.visit_date for one in moment.visits_beside(study))
            assert result.follow_up or came_back, study.id


def check_other_systems_are_told(clinic, moment):
    """No change was missed, a study is published under one patient, and no referral is left out."""
    before = {one.id: one.version for one in clinic.rows(Publication)}
    with clinic.database.write() as db:
        publishing.publish(db, list(moment.studies))
    publications = clinic.rows(Publication)
    assert {one.id: one.version for one in publications} == before
    standing = [(one.study_id, one.patient_id) for one in publications if Published(**one.content).stands]
    assert len(standing) == len(dict(standing))
    assert all(moment.studies[study_id].patient_id == patient_id for study_id, patient_id in standing)
    for follow_up in moment.awaited():
        if follow_up.track == "referral" and not follow_up.ended_at:
            assert dict(standing).get(follow_up.study_id) == moment.studies[follow_up.study_id].patient_id


def check_the_erased_are_nowhere(clinic, erased):
    with clinic.database.read() as db:
        everything = str([db.execute(sa.select(table)).all() for table in metadata.sorted_tables]).lower()
    assert [one for one in erased if one in everything] == []


@pytest.mark.parametrize(("stack", "seed"), [("embedded", 1), ("embedded", 2), ("scale", 3), *MORE_SEEDS])
def test_no_result_changes_and_nobody_is_lost(clinic, seed, monkeypatch):
    monkeypatch.setattr(rounds, "chance", random.Random(seed))
    happenings, met, suspected = Happenings(clinic, seed), set(), set()
    before = Moment(clinic, happenings.admin.user)
    for number in range(STEPS):
        deed = happenings.happen()
        print(number, deed)  # shown if it fails
        after = Moment(clinic, happenings.admin.user)
        check_results(before, after, deed)
        check_nobody_left_a_list(before, after, deed, happenings.study_id)
        check_everyone_who_waits_is_listed(after)
        check_a_raised_pressure_refers(after)
        check_letters(before, after)
        check_other_systems_are_told(clinic, after)
        check_everyone_is_due_or_out(after)
        if deed == "amend":
            suspected -= after.photographs.get(happenings.study_id, set())
        suspected |= after.suspected
        check_referrals_follow_their_photographs(suspected, after)
        if happenings.erased:
            check_the_erased_are_nowhere(clinic, happenings.erased)
        before, met = after, met.union(*after.lists.values())
    assert {"grading", "referrals", "recalls", "letters"} <= met
    assert list(faults(clinic.programme)) == []
