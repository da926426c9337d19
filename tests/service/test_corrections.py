import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from rimscreen.core.keys import original_key
from rimscreen.records.outlines import turn
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.grading import Correction, Grade
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.pictures import decode
from rimscreen_models.profile import measure
from rimscreen_models.results import Outlines
from rimscreen_models.sets import read_sets
from rimscreen_models.tracing import outlines_of
from tests.models.files import saved
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, circle, eyes, grade, post, set_rules, take
from tests.service.photographs import fundus

REDRAWN = {"disc": circle(50), "cup": circle(40)}


@pytest.fixture
def team(clinic):
    return Team(clinic)


def unmasked_review(person):
    review = take(person)
    post(person, review, "impression", eyes=eyes())
    return review


def right_eye(person):
    return person.get("studies/1")["eyes"]["R"][0]


@embedded
def test_a_correction_is_kept_beside_the_models_own(clinic, team):
    add_study(clinic)
    before = [one.reading for one in clinic.rows(Analysis)]
    assert (
        post(team.first, take(team.first), "corrections", photograph_id=1, outlines=REDRAWN).status_code
        == 409
    )
    review = unmasked_review(team.first)

    post(team.first, review, "corrections", photograph_id=1, outlines=REDRAWN)

    model, (own,) = right_eye(team.first)["assessment"], right_eye(team.first)["corrections"]
    assert (model["profile"]["vcdr"], own["assessment"]["profile"]["vcdr"]) == pytest.approx((0.4, 0.8))
    assert own["assessment"]["rds"] != model["rds"]
    post(team.first, review, "corrections", photograph_id=1)
    assert (right_eye(team.first)["corrections"], len(clinic.rows(Correction))) == ([], 2)
    assert [one.reading for one in clinic.rows(Analysis)] == before


@embedded
def test_impossible_outlines_are_refused(clinic, team):
    add_study(clinic, left="unscored")
    add_study(clinic)
    review = unmasked_review(team.first)
    for photograph_id, outlines, status in [
        (1, {"disc": [(1, 1), (2, 2), (3, 3)], "cup": []}, 400),
        (1, {"disc": circle(50), "cup": circle(10, x=600)}, 400),
        (1, {"disc": circle(50), "cup": [(300, 350)]}, 400),
        (1, {"disc": circle(1e300), "cup": []}, 400),
        (1, {"disc": circle(50) * 20, "cup": []}, 422),
        (1, {"disc": [*circle(50), ("NaN", 1)], "cup": []}, 422),
        (2, REDRAWN, 409),
        (3, REDRAWN, 404),
    ]:
        answer = post(team.first, review, "corrections", photograph_id=photograph_id, outlines=outlines)
        assert answer.status_code == status, answer.json
    assert clinic.rows(Correction) == []


@embedded
def test_turning_a_picture_swaps_superior_and_inferior(clinic, team):
    add_study(clinic)
    review = take(team.first)
    post(team.first, review, "corrections", photograph_id=1, turned=True)
    assert right_eye(team.first)["corrections"] == [
        {"own": True, "counts": True, "turned": True, "outlines": None, "assessment": None}
    ]
    unmasked_review(team.first)
    shown = right_eye(team.first)
    narrowest = [
        one["assessment"]["profile"]["narrowest_direction"] for one in (shown, *shown["corrections"])
    ]
    assert narrowest == [90, 270]


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 600))))
def test_turning_twice_changes_nothing(points):
    outlines = Outlines(disc=points, cup=points[1:])
    assert turn(turn(outlines, 900, 600), 900, 600) == outlines


def test_a_change_of_eye_starts_a_round_that_the_grader_carries_on_with(clinic, team):
    add_study(clinic)
    review = unmasked_review(team.first)
    changes = [{"photograph_id": 1, "eye": "L"}, {"photograph_id": 2, "eye": "R"}]

    renewed = post(team.first, review, "eyes", changes=changes).json

    view = team.first.get(f"reviews/{renewed['id']}")
    (right,) = view["study"]["eyes"]["R"]
    assert (view["masked"], view["study"]["round"]) == (False, 2)
    assert (right["id"], right["eye_source"], right["assessment"]["profile"]["eye"]) == (2, "user", "R")
    assert post(team.first, review, "grade", eyes=eyes()).status_code == 409
    grade(team.first)
    assert clinic.rows(Grade)[0].assisted
    assert take(team.second)["study_id"] == 1


def test_corrections_export_as_a_set_that_recalibrate_reads(clinic, team, admin, tmp_path):
    def exported():
        return zipfile.ZipFile(io.BytesIO(admin.api("GET", "corrections.zip").data))

    named = Image.open(io.BytesIO(fundus("R")))
    ImageDraw.Draw(named).text((4, 4), "QUILL, Ann", "white", font_size=18)
    set_rules(clinic, sample_rate=1)
    admin.upload(
        {"a_OD.jpg": saved(named, "JPEG"), "a_OS.jpg": fundus("L")}, patient_id="007", visit_date="2024-03-01"
    )
    clinic.analyse()
    review = unmasked_review(team.first)
    for photograph_id in (1, 2):
        change = {"photograph_id": photograph_id, "outlines": REDRAWN, "turned": photograph_id == 2}
        assert post(team.first, review, "corrections", **change).status_code == 204
    grade(team.first)
    assert exported().namelist() == ["corrections/labels.csv"]
    grade(team.second)

    exported().extractall(tmp_path / "set")

    right, left = read_sets([tmp_path / "set"])
    assert (right.annotation.eye, left.annotation.eye, right.annotation.patient) == (
        "R",
        "L",
        left.annotation.patient,
    )
    assert "007" not in right.annotation.patient
    for example, centre in [(right, (300, 350)), (left, (400, 350))]:
        profile = measure(outlines_of(example.read_mask(example.read_picture())), "R")
        assert profile.vcdr == pytest.approx(0.8, abs=0.02)
        assert profile.centre == pytest.approx(centre, abs=1)
    assert np.abs(left.read_picture().pixels - decode(fundus("L")).pixels[::-1, ::-1].astype(int)).mean() < 2
    assert right.read_picture().pixels[:30, :120].max() < 10
    elsewhere = clinic.user("manager", "north").api("GET", "corrections.zip")
    assert len(zipfile.ZipFile(io.BytesIO(elsewhere.data)).namelist()) == 1


@embedded
@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_a_lost_photograph_is_left_out_of_the_export_and_named(clinic, team, admin, tmp_path, harm):
    set_rules(clinic, sample_rate=1)
    admin.upload({"a_OD.jpg": fundus("R"), "a_OS.jpg": fundus("L")}, patient_id="7", visit_date="2024-03-01")
    clinic.analyse()
    review = unmasked_review(team.first)
    for photograph_id in (1, 2):
        post(team.first, review, "corrections", photograph_id=photograph_id, outlines=REDRAWN)
    grade(team.first)
    grade(team.second)
    key = original_key(clinic.rows(Photograph)[0].sha256)
    clinic.programme.objects.delete(key)
    if harm == "damaged":
        clinic.programme.objects.put(key, io.BytesIO(b"other bytes"))

    zipfile.ZipFile(io.BytesIO(admin.api("GET", "corrections.zip").data)).extractall(tmp_path / "set")

    assert [one.annotation.eye for one in read_sets([tmp_path / "set"])] == ["L"]
    assert "Photograph 1 of study 1" in (tmp_path / "set/corrections/left-out.txt").read_text()
