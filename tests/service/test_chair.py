"""The chair-side page: no photograph is lost or misfiled, whatever is done with it."""

import pytest
from playwright.sync_api import expect

from rimscreen.core import zone
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from tests.service.browsing import log_in
from tests.service.clinic import embedded
from tests.service.photographs import blank, dicom, fundus
from tests.service.servers import eventually

DAY = "2024-03-01"


@pytest.fixture
def uploader(clinic):
    return clinic.user("uploader")


def start(person, identifier, **more):
    return person.post("visits", patient_id=identifier, visit_date=DAY, **more)["id"]


def drop(person, visit, eye, data, name="IMG_left.jpg"):
    return person.api("POST", f"visits/{visit}/slots/{eye}", data=data, headers={"File-Name": name}).json


def slots(person, visit):
    return [(one["eye"], one["check"]) for one in person.get(f"visits/{visit}/slots")["photographs"]]


def test_slips_at_the_chair_are_put_right_before_graders_see_them(clinic, uploader, manager):
    ann, bob = start(uploader, "1", name="Ann Lee"), start(uploader, "2")
    drop(uploader, ann, "R", blank())
    drop(uploader, ann, "L", fundus("R"))
    assert drop(uploader, ann, "L", fundus("R"))["status"] == "duplicate"
    assert drop(uploader, ann, "R", fundus("R"))["code"] == "in_other_slot"
    assert drop(uploader, ann, "R", b"Dear doctor")["status"] in ("accepted", "refused")
    clinic.analyse()
    assert slots(uploader, ann) == [("R", "ungradable"), ("L", "other_eye")]
    assert len(uploader.get(f"visits/{ann}/slots")["unfiled"]) == 1
    uploader.post(f"visits/{ann}/photographs/2/eye", eye="R")
    assert slots(uploader, ann) == [("R", "ungradable"), ("R", "good")]

    assert drop(uploader, bob, "R", fundus("R"))["status"] == "held"  # the last patient's file
    drop(uploader, ann, "L", fundus("L"))
    bobs = uploader.get(f"visits/{ann}/slots")["photographs"][-1]["id"]
    uploader.post(f"visits/{ann}/photographs/{bobs}/take-out")
    assert manager.get("failsafe/held")["count"] == 2
    assert drop(uploader, bob, "L", fundus("L"))["status"] == "accepted"
    clinic.analyse()
    assert (slots(uploader, bob), manager.get("failsafe/held")["count"]) == ([("L", "good")], 1)
    assert uploader.browser.get(f"/chair/{bob}/photographs/{bobs}.jpg").mimetype == "image/jpeg"
    assert uploader.browser.get(f"/chair/{ann}/photographs/{bobs}.jpg").status_code == 404

    assert [study.round_number for study in clinic.rows(Study)] == [0, 0]
    uploader.post(f"visits/{ann}/finish")
    assert [study.round_number for study in clinic.rows(Study)] == [1, 0]
    assert uploader.api("POST", f"visits/{ann}/photographs/2/take-out").status_code == 409
    assert "risk" not in str(uploader.get(f"visits/{ann}"))


@embedded
def test_an_id_is_never_given_to_the_wrong_person(clinic, admin, uploader):
    ann = start(uploader, "007", name="Ann Lee", birth_date="1950-02-03", address="1 High St")
    north, apart = clinic.user("uploader", "north"), clinic.user("uploader", "south")
    admin.post("registers/join", site="north", register_of="main")
    found = {text: north.post("visits/search", patient=text)["patients"] for text in ("00 7", "00", "Ann")}
    assert [len(patients) for patients in found.values()] == [1, 0, 0]
    new = {"patient_id": "007", "visit_date": DAY, "name": "Bob Ray"}
    assert "another name" in north.api("POST", "visits", json=new).json["message"]
    assert apart.api("POST", "visits", json=new | {"patient_number": 1}).status_code == 409
    assert north.api("GET", f"visits/{ann}").status_code == 404
    there = start(north, "007", patient_number=1)
    assert start(north, "007", patient_number=1) == there != ann

    assert drop(north, there, "L", dicom(PatientID="008"), "a.dcm")["status"] == "held"
    assert drop(north, there, "L", dicom(PatientName="Ray^Bob"), "b.dcm")["status"] == "held"
    admin.post("patients/1", identifier="070")  # while she is in the chair
    assert drop(north, there, "R", fundus("R"))["status"] == "accepted"
    assert (slots(north, there), len(clinic.rows(Patient))) == ([("R", "pending")], 1)
    assert north.api("POST", f"visits/{there}/patient", json={"name": "Bob Ray"}).status_code == 409
    moved = north.api("POST", f"visits/{there}/patient", json={"address": "2 Low St"}).json
    assert (moved["patient"]["name"], moved["patient"]["address"]) == ("Ann Lee", "2 Low St")


def choose(page, side, data):
    file = {"name": "IMG_0001.jpg", "mimeType": "image/jpeg", "buffer": data}
    page.get_by_label(f"{side} eye's file").set_input_files(file)


def add_patient(page, identifier):
    page.get_by_label("Patient's id or name").fill(identifier)
    page.get_by_role("button", name="Find").click()
    page.get_by_role("button", name="Add and start the visit").click()
    expect(page.get_by_role("heading", name=f"Patient {identifier}")).to_be_visible()


@embedded
def test_a_photograph_outlasts_a_lost_connection_and_a_change_of_patient(clinic, installation, page):
    person = clinic.user("uploader")
    installation.serve()
    log_in(page, installation, person, "/")
    add_patient(page, "11")
    page.route("**/slots/R", lambda route: route.abort())
    page.get_by_label("Pressure, mmHg").first.fill("52")
    choose(page, "Right", fundus("R"))
    right = page.get_by_role("region", name="Right eye")
    expect(right).to_contain_text("Not sent yet")
    page.get_by_role("button", name="Next patient").click()
    expect(page.locator("#verdict")).to_contain_text("Waiting for the photographs")
    page.reload()
    expect(right).to_contain_text("Not sent yet")
    expect(page.get_by_label("Pressure, mmHg").first).to_have_value("52")

    page.get_by_role("link", name="Chair-side").click()
    add_patient(page, "22")
    expect(page.locator("#earlier")).to_contain_text("right eye is still being sent")
    page.unroute("**/slots/R")
    expect(page.locator("#earlier")).to_contain_text("has now been sent")
    (photograph,) = clinic.rows(Line, status="accepted")
    assert (photograph.patient_identifier, len(clinic.rows(Batch, closed_at=None))) == ("11", 0)

    choose(page, "Right", fundus("L", 2))
    right.get_by_role("button", name="Move to left eye").and_(page.locator(".primary")).click()
    expect(page.get_by_role("region", name="Left eye")).to_contain_text("Good")
    choose(page, "Right", fundus("R", 2))
    expect(page.locator("#verdict")).to_contain_text("Both eyes are good")
    page.get_by_label("Pressure, mmHg").first.fill("52")
    page.get_by_role("button", name="Next patient").click()
    expect(page.get_by_role("alert")).to_contain_text("52 mmHg is unusually high")
    page.get_by_label("I have checked these values").check()
    page.get_by_role("button", name="Next patient").click()
    expect(page.get_by_text("The visit is finished. The pressure is raised")).to_be_visible()
    assert [study.round_number for study in clinic.rows(Study)][1] == 1


@embedded
def test_a_page_left_open_overnight_still_means_today(uploader):
    for offered, meant in ((DAY, zone.today()), ("2024-03-02", DAY)):
        page = uploader.submit("/chair", patient="7", visit_date=DAY, offered=offered).text
        assert f'<input type="hidden" name="visit_date" value="{meant}">' in page


@embedded
def test_a_photograph_chosen_while_the_page_still_loads_is_taken(clinic, installation, page):
    person, held = clinic.user("uploader"), []
    installation.serve("web", "--processes", 1)
    log_in(page, installation, person, "/")
    add_patient(page, "11")
    expect(page.get_by_role("region", name="Right eye")).to_be_visible()
    page.wait_for_load_state()
    page.route("**/chair/visit.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    choose(page, "Right", fundus("R"))
    eventually(lambda: page.title() and held)[0].continue_()  # asking the page lets its routes run

    expect(page.get_by_role("region", name="Right eye")).to_contain_text("Checking")
