import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimscreen.core.formats import percent
from rimscreen.pathway.placing import place
from rimscreen.views import charts
from rimscreen_models.results import DIRECTIONS
from tests.service.photographs import blank, fundus


def test_the_gradable_photograph_leads_and_the_others_are_shown(clinic, admin):
    files = {"1_OS.jpg": blank(), "2_OS.jpg": fundus("L"), "3.jpg": blank() + b"3"}
    admin.upload(files, patient_id="007", visit_date="2024-03-01")
    assert "Analysing" in admin.page("/studies/1")
    clinic.analyse()

    study = admin.get("studies/1")
    assert [one["status"] for one in study["eyes"]["L"]] == ["scored", "ungradable"]
    assert (study["eyes"]["R"], len(study["unknown_eye"]), study["outcome"]) == ([], 1, None)
    page = admin.page("/studies/1")
    assert all(
        words in page for words in ("Left eye, 2 of 2", "Eye not known", "No photograph in this study")
    )
    assert "highest of 2" in admin.page("/studies")


def test_the_profile_follows_a_change_of_eye(clinic, admin):
    admin.upload({"a.jpg": fundus("L")})
    clinic.analyse()
    left = admin.get("studies/1")["eyes"]["L"][0]["assessment"]["profile"]["cdr"]

    with clinic.database.write() as db:
        place(db, admin.user, 1, 1, "R", "user")

    right = admin.get("studies/1")["eyes"]["R"][0]["assessment"]["profile"]["cdr"]
    assert right == pytest.approx(
        [left[DIRECTIONS.index((180 - angle) % 360)] for angle in DIRECTIONS], abs=1e-3
    )


@pytest.mark.parametrize(
    ("direction", "eye", "point"),
    [(0, "R", (-1, 0)), (0, "L", (1, 0)), (90, "R", (0, -1)), (90, "L", (0, -1)), (270, "L", (0, 1))],
)
def test_a_direction_is_drawn_on_its_side_of_the_disc(direction, eye, point):
    assert charts.towards((0, 0), direction, 1, eye) == pytest.approx(point)


@given(st.sets(st.sampled_from(DIRECTIONS)))
def test_thin_columns_cover_their_share_of_the_chart(thin):
    columns = charts.Unrolled(0, 0, 360, 100).columns(sorted(thin))
    assert sum(width for _, width in columns) == 15 * len(thin)
    assert all(any(left <= direction <= left + width for left, width in columns) for direction in thin)


@given(st.floats(0, 1))
def test_a_risk_is_never_shown_as_certain(risk):
    assert percent(risk) not in ("0%", "100%")
