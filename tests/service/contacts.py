"""For the property test: what people are told and when they are due, worked out apart from the product."""

from collections import defaultdict

import sqlalchemy as sa

from rimscreen.follow_up import due
from rimscreen.records.tables.follow_up import Diagnosis
from rimscreen.records.tables.letters import Letter
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.routine import RecallNote
from rimscreen.records.tables.studies import Study


class Contacts:
    def __init__(self, db):
        self.merged = dict(db.execute(sa.select(Patient.id, Patient.merged_into_id)).all())
        self.erased = set(db.scalars(sa.select(Patient.id).where(Patient.erased_at.is_not(None))))
        self.letters = {one.id: one for one in db.scalars(sa.select(Letter).order_by(Letter.id))}
        self.due = db.scalars(sa.select(Study.id).where(due.is_due())).all()
        self.diagnoses = db.scalars(sa.select(Diagnosis).filter_by(replaced_at=None)).all()
        self.noted = defaultdict(set)
        for note in db.scalars(sa.select(RecallNote).filter_by(undone_at=None)):
            self.noted[self.person(note.patient_id)].add(note.circumstance)

    def person(self, patient_id):
        while self.merged.get(patient_id):
            patient_id = self.merged[patient_id]
        return patient_id

    def has_died(self, patient_id):
        return "died" in self.noted[self.person(patient_id)]


def kind_for(result):
    if result.referral:
        return f"refer_{result.referral.reason}"
    return (
        "early_review" if result.outcome == "no_refer" and result.decision.review_months else result.outcome
    )


def check_letters(before, after):
    contacts = after.contacts
    for letter in contacts.letters.values():
        was = before.contacts.letters.get(letter.id)
        if was and was.state == "sent" and letter.patient_id not in contacts.erased:
            assert letter.content == was.content, letter.id
        if letter.state in ("printed", "sent") and not (was and was.state == letter.state):
            assert not contacts.has_died(letter.patient_id), letter.id
    for study in after.studies.values():
        letters = [
            one for one in contacts.letters.values() if one.study_id == study.id and one.state != "dropped"
        ]
        if study.patient_id is None or study.patient_id in contacts.erased:
            assert letters == [], study.id
            continue
        result = after.results.get(study.id)
        if not (letters or (result and result.outcome)):
            continue
        assert letters, study.id
        last, person = letters[-1], contacts.person(study.patient_id)
        assert last.kind == (kind_for(result) if result and result.outcome else "withdrawn"), study.id
        assert last.state in ("owed", "printed", "sent", "told"), study.id
        assert last.kind != "withdrawn" or len(letters) > 1, study.id
        assert [one for one in letters[:-1] if one.state == "owed"] == [], study.id
        assert {contacts.person(one.patient_id) for one in letters if one.state != "owed"} <= {person}, (
            study.id
        )
        if last.state in ("owed", "printed") and not contacts.has_died(person):
            assert "letters" in after.lists[study.id], study.id


def check_everyone_is_due_or_out(moment):
    contacts, visits = moment.contacts, defaultdict(list)
    for study in sorted(
        (one for one in moment.shown if one.patient_id), key=lambda one: (one.visit_date, one.id)
    ):
        visits[study.patient_id].append(study)
    assert set(contacts.due) <= {theirs[-1].id for theirs in visits.values()}
    waiting = {moment.studies[one.study_id].patient_id for one in moment.awaited() if one.state != "to_tell"}
    diagnosed = {moment.follow_ups[one.follow_up_id].study_id for one in contacts.diagnoses}
    for patient_id, theirs in visits.items():
        noted, is_due = contacts.noted[patient_id], theirs[-1].id in contacts.due
        out = noted & {"opted_out", "moved_away", "died"} or (
            "under_care" in noted and "discharged" not in noted
        )
        if out or patient_id in waiting or theirs[-1].outcome is None:
            assert not is_due, patient_id
        else:
            assert is_due or diagnosed & {one.id for one in theirs}, patient_id
