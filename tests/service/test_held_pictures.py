"""Whoever settles a held file sees it."""

import io

from PIL import Image
from playwright.sync_api import expect

from rimscreen.intake import held_pictures
from rimscreen.records.tables.analyses import PictureJob
from rimscreen_workers.held import make_pictures
from tests.service.browsing import log_in
from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus
from tests.service.servers import eventually


def given_a_held_file(admin):
    """It is line 2."""
    admin.upload({"a.dcm": dicom(PatientID="7", PatientName="Quill")})
    admin.upload({"b.dcm": dicom("L", number=2, PatientID="7", PatientName="Other")})


def when_the_workers_have_run(clinic):
    for _ in range(2):
        held_pictures.sweep(clinic.programme)
    make_pictures(clinic.programme)


def test_a_worker_makes_the_picture_and_only_the_sites_managers_see_it(clinic, admin):
    given_a_held_file(admin)
    assert [one["picture"] for one in admin.get("held")["held"]] == ["waiting"]
    assert admin.browser.get("/held/2/view.jpg").status_code == 404

    when_the_workers_have_run(clinic)

    assert [job.state for job in clinic.rows(PictureJob)] == ["done"]
    assert Image.open(io.BytesIO(clinic.user("manager").browser.get("/held/2/view.jpg").data)).width >= 700
    assert clinic.user("manager", "north").browser.get("/held/2/view.jpg").status_code == 404
    assert clinic.user("uploader").browser.get("/held/2/view.jpg").status_code == 403


@embedded
def test_a_held_file_that_cannot_be_decoded_says_why(clinic, admin):
    manifest = b"file,patient_id,visit_date\na.jpg,7,2024-03-01\na.jpg,8,2024-03-01"
    admin.upload({"manifest.csv": manifest, "a.jpg": fundus()[:20000]})
    when_the_workers_have_run(clinic)
    (held,) = admin.get("held")["held"]
    assert (held["picture"], bool(held["picture_fault"])) == ("failed", True)
    assert "It cannot be shown" in admin.page("/failsafe/held")


@embedded
def test_in_a_browser_the_list_shows_it(clinic, admin, installation, page):
    given_a_held_file(admin)
    installation.serve()
    eventually(lambda: [job.state for job in clinic.rows(PictureJob)] == ["done"])
    log_in(page, installation, admin, "/failsafe/held")
    expect(page.get_by_role("img", name="The picture in b.dcm")).to_have_js_property("naturalWidth", 160)
