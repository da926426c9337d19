import pytest
from playwright.sync_api import expect

from tests.service.photographs import fundus

DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.getElementById("drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def given_a_new_administrator(installation, page):
    installation.serve()
    page.goto(installation.first_run_link())
    page.get_by_label("Name", exact=True).fill("ann")
    page.get_by_label("Password").fill("a long password")
    page.get_by_role("button", name="Create account").click()
    page.wait_for_url("**/upload")


def when_files_are_dropped(page, files):
    page.evaluate(DROP, [(name, list(data)) for name, data in files.items()])


def then_the_eye_has_a_rim_profile(page, name):
    eye = page.get_by_role("region", name=name)
    expect(eye.get_by_role("img", name="Rim profile").locator("circle")).to_have_count(24)
    expect(eye.get_by_role("img", name="The optic disc").locator("polygon.disc")).to_be_visible()
    expect(eye).to_contain_text("vCDR")
    picture = page.evaluate(
        "async (url) => (await createImageBitmap(await (await fetch(url)).blob())).width",
        eye.locator("image").first.get_attribute("href"),
    )
    assert picture >= 700


def test_from_the_first_run_to_a_rim_profile(installation, page):
    given_a_new_administrator(installation, page)

    page.get_by_role("button", name="Try the sample").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
    page.get_by_role("link", name="sample.jpg").click()
    then_the_eye_has_a_rim_profile(page, "Left eye")

    page.get_by_role("link", name="Upload", exact=True).click()
    page.wait_for_url("**/upload")
    page.get_by_label("Only if all the files are of one patient").fill("007")
    when_files_are_dropped(page, {"глаз.jpg": fundus("R"), "b.jpg": fundus("L"), "notes.txt": b"words"})
    expect(page.get_by_role("alert")).to_contain_text("missing field")
    page.get_by_label("Visit date").fill("2024-03-01")
    page.get_by_role("button", name="Try again").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished, with files to check")
    expect(page.get_by_role("row", name="notes.txt")).to_contain_text("Refused")
    page.get_by_role("link", name="глаз.jpg").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Patient 007")
    then_the_eye_has_a_rim_profile(page, "Right eye")
    then_the_eye_has_a_rim_profile(page, "Left eye")
    page.get_by_role("checkbox", name="Outlines").uncheck()
    expect(page.locator("polygon.disc").first).to_be_hidden()


@pytest.mark.parametrize("stack", ["embedded"])
def test_a_folder_arrives_whole_over_a_connection_that_drops(installation, page, tmp_path):
    for number in range(8):
        path = tmp_path / "day" / str(number) / "a.jpg"
        path.parent.mkdir(parents=True)
        path.write_bytes(fundus(number=number))
    given_a_new_administrator(installation, page)
    page.route("**/parcel", lambda route: route.abort(), times=2)

    page.locator("#folder").set_input_files(tmp_path / "day")

    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
    assert sorted(page.locator("a.row").all_inner_texts()) == [f"day/{number}/a.jpg" for number in range(8)]
