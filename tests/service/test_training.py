"""Trainees, test sets, and each grader's own figures."""

import re

import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core.database import Table
from rimscreen.grading import closing
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from rimscreen.records.tables.training import Attempt, AttemptAnswer, CaseEye, SetCase
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade, post, set_rules, take

# The final grades of studies 1 to 4, whose patients are Quill1 to Quill4.
FINAL = [("refer", "refer"), ("refer", "no_refer"), ("no_refer", "no_refer"), ("ungradable", None)]


@pytest.fixture
def team(clinic):
    return Team(clinic)


@pytest.fixture
def open_set(clinic, team):
    set_rules(clinic, name="single")
    for number, (right, left) in enumerate(FINAL, 1):
        add_study(clinic, "high", left and "low", patient=f"Quill{number}")
        grade(team.second, right, left)
    team.senior.post("test-sets", name="Discs")
    assert team.senior.post("test-sets/1/draw", refer=5, no_refer=5, ungradable=5) == {"added": 4}
    team.senior.post("test-sets/1/state", open=True)


def case_of(clinic, study_id):
    return clinic.rows(SetCase, study_id=study_id)[0].id


def answer_next(clinic, person, attempt_id, by_study):
    owed = person.post(f"attempts/{attempt_id}/next")
    if owed:
        (case,) = clinic.rows(SetCase, id=person.get(f"test-answers/{owed['id']}")["case_id"])
        person.post(f"test-answers/{owed['id']}/grade", eyes=eyes(*by_study[case.study_id - 1]))
    return owed


def marks(person, attempt_id=1):
    attempt = person.get(f"attempts/{attempt_id}")
    return [(attempt[name]["right"], attempt[name]["of"]) for name in ("sensitivity", "specificity")]


def all_but_training(clinic):
    own = ("attempts", "attempt_answers", "events", "unsealed_events")
    with clinic.database.read() as db:
        tables = [table for name, table in Table.metadata.tables.items() if name not in own]
        return {table.name: db.execute(sa.select(table).order_by(table.c.id)).all() for table in tables}


def test_an_attempt_is_marked_at_its_end_names_nobody_and_changes_no_record(clinic, team, open_set):
    team.senior.post(f"test-cases/{case_of(clinic, 2)}", agreed={"R": "refer", "L": "no_refer"}, note="Notch")
    before, grader = all_but_training(clinic), team.first
    assert [grader.post("test-sets/1/attempts") for _ in range(2)] == [{"id": 1}] * 2
    given = [("refer", "ungradable"), ("no_refer", "refer"), ("no_refer", "no_refer"), ("refer", None)]
    answer_next(clinic, grader, 1, given)

    paths = ("/training", "/training/attempts/1", "/training/attempts/1/desk", "/api/v1/attempts/1")
    paths += ("/training/answers/2/case", "/api/v1/test-answers/2", "/training/graders/1")
    told = r'Notch|Quill|Study \d|/photographs/|"risk"|vCDR|"agreed"'
    assert [path for path in paths if re.search(told, grader.page(path))] == []
    assert grader.api("GET", "test-sets/1").status_code == 403
    assert grader.api("POST", "test-answers/1/grade", json={"eyes": eyes("ungradable")}).status_code == 409
    for path in ("attempts/1", "test-answers/2", "graders/1"):
        assert team.second.api("GET", path).status_code == 404

    while answer_next(clinic, grader, 1, given):
        pass
    assert marks(grader) == marks(team.senior) == [(1, 3), (2, 3)]
    page = grader.page("/training/attempts/1")
    assert ("Notch" in page, re.search(r"Quill|/studies/\d", page)) == (True, None)
    assert all_but_training(clinic) == before
    viewed = clinic.rows(Event, kind="test_cases_viewed", actor_id=grader.user.id)
    assert {one for event in viewed for one in event.details["study_ids"]} == {1, 2, 3, 4}

    team.senior.post(f"test-cases/{case_of(clinic, 4)}", agreed={"R": "refer"})
    assert marks(grader) == [(2, 4), (2, 3)]
    grader.post("test-sets/1/attempts")
    assert "2, answers seen" in team.senior.page("/training/graders/1")

    for outsider in (clinic.user("senior", "north"), clinic.user("grader", "north")):
        assert outsider.get("test-sets") == {"test_sets": []}
        for path in ("/training/attempts/1", "/training/sets/1", "/test-cases/1/R/view.jpg"):
            assert outsider.browser.get(path).status_code in (403, 404)


def test_erasure_an_opt_out_and_a_move_take_cases_out(clinic, admin, team, open_set):
    grader, opted_out = team.first, case_of(clinic, 2)
    grader.post("test-sets/1/attempts")
    while answer_next(clinic, grader, 1, FINAL):
        pass
    grader.post("test-sets/1/attempts")

    admin.post("patients/1/erase", patient_id="Quill1")
    assert [len(clinic.rows(table)) for table in (SetCase, CaseEye, AttemptAnswer)] == [3, 5, 6]
    with clinic.database.write() as db:
        db.get_one(Patient, 2).research_opt_out = True
    admin.post("photographs/7/move", patient_id="Other", visit_date="2024-03-01")

    shown = team.senior.get("test-sets/1")
    assert ([one["study_id"] for one in shown["cases"]], shown["left_out"]) == ([3], 2)
    assert marks(grader) == [(0, 0), (2, 2)]
    assert "no such picture" in grader.browser.get(f"/test-cases/{opted_out}/R/view.jpg").text
    assert [bool(answer_next(clinic, grader, 2, FINAL)) for _ in range(2)] == [True, False]
    assert all(one.finished_at for one in clinic.rows(Attempt))

    team.senior.post("test-sets", name="Another")
    waiting = add_study(clinic)
    for study_id, cause in [(2, "opted out"), (1, "no such study"), (waiting, "graders have finished")]:
        assert (
            cause in team.senior.api("POST", "test-sets/2/cases", json={"study_id": study_id}).json["message"]
        )
    assert team.senior.post("test-sets/2/draw", refer=9, no_refer=9) == {"added": 1}


@embedded
@pytest.mark.parametrize("protocol", ["single", "double"])
def test_a_trainees_grade_is_always_read_again_by_someone_signed_off(clinic, admin, team, protocol):
    trainee, other = team.first, clinic.user("grader", name="other")
    set_rules(clinic, name=protocol)
    for one in (trainee, other):
        team.senior.post(f"graders/{one.user.id}/trainee")
    add_study(clinic)
    grade(trainee)
    Form(admin, f"/users/{other.user.id}").send(roles="senior")
    assert (take(other), other.api("POST", f"graders/{other.user.id}/sign-off").status_code) == (None, 403)

    team.senior.post(f"graders/{trainee.user.id}/sign-off")
    set_rules(clinic, name="single")
    closing.sweep(clinic.database)
    assert clinic.rows(Study)[0].outcome is None

    held = take(team.second)
    team.senior.post(f"graders/{team.second.user.id}/trainee")
    assert post(team.second, held, "grade", eyes=eyes()).status_code == 409
    grade(team.senior)
    add_study(clinic)
    grade(trainee)
    assert [one.outcome for one in clinic.rows(Study)] == ["no_refer", "no_refer"]


def test_a_grader_sees_their_figures_and_where_they_were_overruled(clinic, team):
    def overruled(person):
        return [one["study_id"] for one in person.get(f"graders/{person.user.id}")["overruled"]["grades"]]

    set_rules(clinic, sample_rate=1)
    for first, second, senior in [("refer", "refer", None), ("no_refer", "refer", "refer")] * 2:
        add_study(clinic)
        grade(team.first, first)
        grade(team.second, second)
        if senior:
            assert len(clinic.rows(Study)) not in overruled(team.first)
            grade(team.senior, senior)
    assert (overruled(team.first), overruled(team.second)) == ([4, 2], [])
    add_study(clinic)
    grade(team.first)  # which does not count while its round is open
    figures = team.first.get("graders/1")["figures"]
    values = [figures[name]["value"] for name in ("referred", "team_referred", "passed")]
    assert (figures["grades"], values) == (4, [0.5, 0.75, 1])

    team.senior.post("studies/1/amendments", eyes=eyes(), reason="A tilted disc")
    add_late_photograph(clinic, 4)
    assert (overruled(team.first), overruled(team.second)) == ([2, 1], [1])
    assert 'href="/studies/2"' in team.first.page("/training/graders/1")
