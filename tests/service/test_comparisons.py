"""Comparing a returning patient's visits."""

import math

import numpy as np
import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.core import jobs
from rimscreen.core.keys import original_key
from rimscreen.pathway import comparing
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.comparisons import Alignment, ComparisonJob, Mismatch, Retracing
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.views import charts
from rimscreen_models.alignment import Overlay
from rimscreen_models.differences import NOISE, difference
from rimscreen_models.results import Outlines
from rimscreen_workers.compare import compare_visits
from tests.service.clinic import embedded
from tests.service.comparing import TURN, ZOOM, by_another_camera, compare, set_cup
from tests.service.grading import circle, eyes, grade, post, take
from tests.service.photographs import blank, fundus
from tests.service.servers import eventually

THEN, NOW = "2023-03-01", "2024-03-01"


def visit(clinic, person, day, data, patient="A", name="a_OS.jpg", **fields):
    person.upload({name: data}, patient_id=patient, visit_date=day, **fields)
    clinic.analyse()


def compared(person, study_id):
    return person.get(f"studies/{study_id}/comparisons")["comparisons"]


def doubted(manager):
    return [row["study_id"] for row in manager.get("failsafe/mismatches")["rows"]]


@pytest.fixture
def returned(clinic, admin):
    """Study and photograph 2 are the later."""
    visit(clinic, admin, THEN, by_another_camera("L"))
    visit(clinic, admin, NOW, fundus("L"))
    compare(clinic)


@embedded
@pytest.mark.parametrize("history_first", [True, False])
def test_a_visit_is_aligned_with_one_that_came_as_history(clinic, admin, history_first):
    visits = [(THEN, by_another_camera("L"), "history"), (NOW, fundus("L"), "screening")]
    for day, data, purpose in visits if history_first else reversed(visits):
        visit(clinic, admin, day, data, purpose=purpose)
    compare(clinic)
    assert [one["state"] for one in compared(admin, 2 if history_first else 1)] == ["aligned"]


def test_visits_that_come_out_of_order_are_aligned_in_spare_time_and_erased(clinic, admin, manager):
    visit(clinic, admin, NOW, fundus("L"))
    assert clinic.rows(ComparisonJob) == []
    visit(clinic, admin, THEN, by_another_camera("L"))
    admin.upload({"b.jpg": blank()})
    compare_visits(clinic.programme, clinic.analyser)
    assert [one["state"] for one in compared(manager, 1)] == ["pending"]

    clinic.analyse()
    compare(clinic)
    (one,) = compared(manager, 1)
    assert (one["state"], one["earlier_study_id"], compared(manager, 2)) == ("aligned", 2, [])
    a, b, *_ = matrix = one["overlay"]["matrix"]
    assert (math.hypot(a, b), math.degrees(math.atan2(b, a))) == pytest.approx((1 / ZOOM, TURN), rel=0.05)
    # A point of the disc comes back to where the other camera's tilt and zoom took it from.
    x, y = np.subtract(one["close_up"][:2], 350)
    cos, sin = math.cos(math.radians(TURN)), math.sin(math.radians(TURN))
    there = ZOOM * (350 + x * cos + y * sin), ZOOM * (350 - x * sin + y * cos)
    assert (*there, 1) @ np.reshape(matrix, (3, 2)) == pytest.approx(one["close_up"][:2], abs=0.7)
    assert clinic.rows(Event, kind="visits_compared")[-1].details == {"study_ids": [2]}
    assert (clinic.rows(ComparisonJob), doubted(manager)) == ([], [])

    visit(clinic, admin, "2025-03-01", fundus("L", 1))
    with clinic.database.write() as db:
        (lease,) = jobs.claim(db, ComparisonJob, 1)
    admin.post("patients/1/erase", patient_id="A")
    with clinic.database.write() as db:
        comparing.save(db, lease, "any", {(4, 1): Alignment(photograph_id=4, earlier_id=1, tried=True)})
    assert clinic.rows(Alignment) == clinic.rows(ComparisonJob) == []


@embedded
def test_only_change_beyond_the_noise_is_marked_and_it_is_masked(clinic, admin, senior, returned):
    def change(then, now, quality=0.9):
        set_cup(clinic, 1, then, quality)
        set_cup(clinic, 2, now)
        (one,) = compared(admin, 2)
        return one["difference"]["cup"], len(one["difference"]["thinner"]), one["caveat"]

    assert change(0.5, 0.52) == (None, 0, None)
    assert "Within noise" in admin.page("/studies/2")
    assert change(0.4, 0.6, quality=0.1) == (None, 0, "poor_quality")
    assert change(0.6, 0.4) == ("smaller", 0, None)
    assert change(0.4, 0.6) == ("larger", 24, None)
    assert "Rim thinner" in admin.page("/studies/2")

    def in_review():
        (one,) = senior.get(f"reviews/{review['id']}")["compared"]["comparisons"]
        assert one["overlay"]
        assert ("0.40" in senior.page(f"/review/{review['id']}/case").split("Since")[1][:400]) == bool(
            one["difference"]
        )
        return one["difference"] and one["difference"]["earlier_vcdr"], one["caveat"]

    review = take(senior)
    if review["study_id"] == 1:
        post(senior, review, "skip")
        review = take(senior)
    assert in_review() == (None, None)
    assert compared(senior, 2)[0]["difference"] is None
    post(senior, review, "impression", eyes=eyes(None, "refer"))
    assert in_review() == (None, "not_graded")
    with clinic.database.write() as db:
        db.get_one(Study, 1).purpose = "history"
    assert in_review() == (0.4, None)

    x, y, side = compared(senior, 2)[0]["close_up"]
    outlines = {"disc": circle(side / 4, x, y), "cup": circle(side / 5, x, y)}
    assert post(senior, review, "corrections", photograph_id=2, outlines=outlines).status_code < 300
    redrawn = compared(senior, 2)[0]
    assert (redrawn["caveat"], redrawn["difference"]["vcdr"], redrawn["difference"]["cup"]) == (
        "redrawn",
        0.8,
        None,
    )


@embedded
def test_a_new_model_shows_no_false_change(clinic, admin):
    visit(clinic, admin, THEN, fundus("L", 1))
    set_cup(clinic, 1, 0.05)
    with clinic.database.write() as db:
        db.execute(sa.update(Analysis).values(model="old"))
    visit(clinic, admin, NOW, fundus("L", 2))
    compare(clinic)
    (one,) = compared(admin, 2)
    assert one["model"] == clinic.programme.bundle.version
    assert (one["difference"]["vcdr"], set(one["difference"]["rim"])) == (
        one["difference"]["earlier_vcdr"],
        {0},
    )
    assert [row.model for row in clinic.rows(Analysis, photograph_id=1)] == ["old"]
    admin.post("patients/1/erase", patient_id="A")
    assert clinic.rows(Retracing) == []


def test_someone_elses_visit_is_listed_until_it_is_moved_or_dismissed(clinic, admin, manager, senior):
    visit(clinic, admin, THEN, fundus("L"))
    grade(senior, None, "refer")
    visit(clinic, admin, NOW, fundus("R"), patient="B")  # a mirror image, as another person's left eye
    for photograph_id in (1, 2):
        set_cup(clinic, photograph_id, 0.5)
    merge = manager.post("patients/2/merge", into_patient_id="A")
    compare(clinic)
    assert (doubted(manager), compared(manager, 2)[0]["state"]) == ([2], "failed")
    case = senior.page(f"/review/{take(senior)['id']}/case")
    assert "match none of this patient" in case
    assert "could not be aligned" in case
    grade(senior, None)
    assert manager.get("letters")["sites"] == [{"site": "main", "ready": 1, "held": 1}]
    assert "this patient's" in manager.get("failsafe/letters")["rows"][-1]["detail"]

    (row,) = manager.get("failsafe/mismatches")["rows"]
    manager.post("failsafe/mismatches/dismiss", ids=[row["id"]], reason="same_person")
    assert manager.get("letters")["sites"][0]["held"] == 0
    assert (doubted(manager), manager.get("studies/2/comparisons")["mismatch"]) == ([], False)
    manager.post(f"changes/{merge['id']}/undo")
    compare(clinic)
    assert all(one.ended_at for one in clinic.rows(Mismatch))

    manager.post("photographs/2/move", patient_id="A", visit_date="2025-03-01")
    compare(clinic)
    assert doubted(manager) == [3]
    manager.post("photographs/1/move", patient_id="C", visit_date=THEN)
    compare(clinic)
    assert (doubted(manager), len(clinic.rows(Alignment))) == ([], 1)


@embedded
def test_swapped_eyes_are_doubted_until_a_grader_swaps_them_back(clinic, admin, manager, senior):
    admin.upload({"a_OD.jpg": fundus("R"), "a_OS.jpg": fundus("L")}, patient_id="A", visit_date=THEN)
    clinic.analyse()
    grade(senior)
    admin.upload({"a_OD.jpg": fundus("L", 1), "a_OS.jpg": fundus("R", 1)}, patient_id="A", visit_date=NOW)
    clinic.analyse()
    for photograph_id in (1, 3):
        set_cup(clinic, photograph_id, 0.5)
    compare(clinic)
    assert doubted(manager) == [2]
    changes = [{"photograph_id": 3, "eye": "L"}, {"photograph_id": 4, "eye": "R"}]
    assert post(senior, take(senior), "eyes", changes=changes).status_code < 300
    compare(clinic)
    assert (doubted(manager), [one["state"] for one in compared(manager, 2)]) == ([], ["aligned"] * 2)


@embedded
def test_a_poor_lost_or_discless_photograph_casts_no_doubt(clinic, admin, manager):
    visit(clinic, admin, "2021-03-01", blank())
    visit(clinic, admin, "2022-03-01", fundus("R", 1))
    visit(clinic, admin, THEN, fundus("R", 2))
    visit(clinic, admin, NOW, fundus("L"))
    set_cup(clinic, 2, 0.5, quality=0.1)
    set_cup(clinic, 3, 0.5)
    clinic.programme.objects.delete(original_key(clinic.rows(Photograph)[2].sha256))
    compare(clinic)
    assert [one["state"] for one in compared(manager, 4)] == ["failed", "failed", "no_disc"]
    assert doubted(manager) == []
    assert "No optic disc was found in one" in manager.page("/studies/4")


def test_a_real_worker_compares_visits_at_two_clinics(clinic, admin, installation):
    installation.run("site", "add", "north", "--register", "main")
    north = clinic.user("manager", "north")
    admin.upload({"a_OS.jpg": by_another_camera("L")}, patient_id="A", visit_date=THEN)
    admin.upload({"a_OS.jpg": fundus("L")}, patient_id="A", visit_date=NOW, site="north")
    installation.start("worker", "--jobs", 1)
    eventually(lambda: clinic.rows(Alignment))
    assert [(one["state"], one["earlier_site"]) for one in compared(north, 2)] == [("aligned", "main")]


@pytest.mark.parametrize(("turned", "side"), [(False, 270), (True, 90)])
def test_a_notch_is_marked_where_it_is_and_drawn_thinner(turned, side):
    earlier = Outlines(disc=circle(50), cup=circle(25))
    notched = [(x, y + 12 * (y > 373)) for x, y in earlier.cup]
    same = Overlay(matrix=(1, 0, 0, 1, 0, 0), tones=[])
    found = difference(Outlines(disc=earlier.disc, cup=notched), earlier, same, "R", NOISE, turned)
    assert (found.thinner, found.wider, found.cup) == ([side - 15, side, side + 15], [], "larger")
    plot = charts.Unrolled(0, 0, 360, 100)
    assert [100 - y for _, y in plot.line([0.9, 0.2])] == [10, 80, 10]  # its height above the axis
