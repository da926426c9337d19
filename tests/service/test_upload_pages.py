"""An uploader's and a manager's stories, in a browser."""

from playwright.sync_api import expect

from tests.service.clinic import embedded
from tests.service.photographs import blank, dicom, fundus, zipped
from tests.service.test_browser import given_a_new_administrator


def when_files_are_chosen(page, files, chooser="#files"):
    page.locator(chooser).set_input_files(
        [
            {"name": name, "mimeType": "application/octet-stream", "buffer": data}
            for name, data in files.items()
        ]
    )


def then_the_batch_finishes(page):
    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")


@embedded
def test_a_zip_is_previewed_sent_put_right_and_found_again(installation, page):
    given_a_new_administrator(installation, page)
    page.get_by_label("File-name pattern").fill("{patient}-{eye}")
    page.get_by_label("Visit date").fill("2024-03-01")
    files = {
        "7_R.jpg": fundus("R"),
        "7_L.jpg": blank(),
        "8_L.jpg": fundus("L"),
        "x.dcm": dicom(PatientID="0"),
    }
    when_files_are_chosen(page, {"day.zip": zipped(files)})
    expect(page.locator("#preview")).to_contain_text("fits 0 of these 4")
    page.get_by_label("File-name pattern").fill("{patient}_{eye}")
    expect(page.locator("#preview")).to_contain_text("fits 3 of these 4")
    page.get_by_role("button", name="Send").click()

    then_the_batch_finishes(page)
    retakes = page.get_by_role("region", name="Photograph again")
    expect(retakes).to_contain_text("day.zip/7_L.jpg")
    page.get_by_role("row", name="8_L.jpg").get_by_role("button", name="Report").click()
    page.get_by_role("radio", name="The patient").check()
    page.get_by_role("button", name="Tell a manager").click()

    page.get_by_role("link", name="settle it").click()
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("placeholder. Give the real one")
    page.get_by_role("link", name="‹ Failsafe").click()
    page.get_by_role("link", name="Reported mistakes").click()
    page.wait_for_url("**/mistakes")
    page.get_by_label("Patient id").fill("7")
    page.get_by_role("button", name="Move").click()
    page.get_by_role("button", name="Move the photograph to this patient").click()
    expect(page.get_by_role("heading", name="Nothing is on this list")).to_be_visible()

    page.get_by_role("link", name="Studies").click()
    page.get_by_role("searchbox").fill("7")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("link", name="Clear")).to_be_visible()
    page.get_by_role("link", name="7", exact=True).click()
    page.get_by_role("link", name="All visits").click()
    expect(page.get_by_role("img", name="vCDR at each visit")).to_have_count(2)


@embedded
def test_an_unclear_manifest_is_corrected_and_a_lost_answer_adds_no_line(installation, page):
    def manifest(day):
        return {"list.csv": f"file,patient_id,date\na.jpg,007,{day}\nb.jpg,008,{day}".encode()}

    given_a_new_administrator(installation, page)
    when_files_are_chosen(page, manifest("01/02/2024"), "#manifest")
    when_files_are_chosen(page, {"a.jpg": fundus()})
    expect(page.get_by_role("alert")).to_contain_text("01/02/2024 could be day first or month first")

    page.route("**/files", lambda route: (route.fetch(post_data=fundus()), route.abort()), times=1)
    when_files_are_chosen(page, manifest("2024-02-01"), "#manifest")
    page.get_by_role("button", name="Try again").click()

    then_the_batch_finishes(page)
    expect(page.get_by_role("link", name="2 received")).to_be_visible()
    expect(page.get_by_role("row", name="a.jpg")).to_contain_text("007")
    expect(page.get_by_role("region", name="no file came")).to_contain_text("b.jpg")
