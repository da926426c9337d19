"""Which spreadsheet is the manifest, and which of its columns is which."""

import io
import random
import string
from datetime import date

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from rimscreen.core.problems import Unavailable
from rimscreen.intake import limits, manifest_rows, reception
from rimscreen.records.tables.intake import ManifestRow
from tests.models.files import saved
from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus, zipped
from tests.service.spreadsheets import workbook
from tests.service.test_archives import in_code_page
from tests.service.test_browser import given_a_new_administrator
from tests.service.test_upload_pages import then_the_batch_finishes, when_files_are_chosen

NHS = b"Image,NHS number,Eye,Date\na.jpg,4857773456,L,30-Nov-24\n"


def listing(patient, name="a.jpg"):
    return f"file,patient_id,eye,date\n{name},{patient},L,2024-11-30\n".encode()


def filed_as(patient):
    return "accepted", patient, "2024-11-30", "L"


@embedded
@pytest.mark.parametrize("in_zip", [False, True])
def test_a_list_of_any_name_is_the_manifest_and_other_spreadsheets_are_not(admin, in_zip):
    files = {
        "costs.csv": b"item,cost\nlens,30\n",
        "results.csv": b"file,status,reason,eye,eye_source\na.jpg,scored,,R,name\n",
        "Patient list.xlsx": workbook(
            [["File", "MRN", "Eye", "Date"], ["a.jpg", "007", "L", date(2024, 11, 30)]]
        ),
        "a.jpg": fundus(),
    }
    batch_id = admin.upload({"day.zip": zipped(files)} if in_zip else files)
    top = "day.zip/" if in_zip else ""
    assert admin.filed(batch_id)[f"{top}a.jpg"] == filed_as("007")
    for name in "costs.csv", "results.csv":
        assert "lists no photographs" in admin.receipt(batch_id)[top + name]["reason"]


@embedded
def test_a_file_called_manifest_comes_before_any_other_list(admin):
    files = {"a list.csv": listing("111"), "manifest.csv": listing("007"), "a.jpg": fundus()}
    assert admin.filed(admin.upload({"day.zip": zipped(files)}))["day.zip/a.jpg"] == filed_as("007")


def test_a_chosen_manifest_overrides_one_in_a_folder_or_a_zip(admin):
    batch_id = admin.open_batch()
    assert admin.api("POST", f"batches/{batch_id}/manifest", data=listing("007")).status_code == 201
    assert "another manifest was chosen" in admin.send(batch_id, "day/manifest.csv", b"\0").json["reason"]
    admin.send(batch_id, "day.zip", zipped({"manifest.csv": listing("111"), "a.jpg": fundus()}))
    assert admin.filed(batch_id)["day.zip/a.jpg"] == filed_as("007")


def test_a_site_remembers_which_column_is_which_and_no_other_site_does(clinic):
    here, there = clinic.user("uploader"), clinic.user("uploader", "north")
    batch_id = here.open_batch()
    asked = here.send(batch_id, "list.csv", NHS)
    assert (asked.status_code, asked.json["code"]) == (400, "which_columns")
    assert asked.json["detail"] == {
        "headings": ["Image", "NHS number", "Eye", "Date"],
        "columns": ["file", None, "eye", "date"],
        "examples": [["a.jpg", "4857773456", "L", "30-Nov-24"]],
    }
    refused = here.send(batch_id, "day.zip", zipped({"list.csv": NHS, "a.jpg": fundus()})).json
    assert (refused["status"], "which column is which" in refused["reason"]) == ("refused", True)
    path = f"batches/{batch_id}/columns"
    assert here.api("POST", path, json={"columns": {"a": "eye", "b": "eye"}}).status_code == 400
    assert there.api("POST", path, json={"columns": {"Date": "patient_id"}}).status_code == 404

    here.post(path, columns={"nhs  NUMBER": "patient_id"})

    assert here.filed(here.upload({"list.csv": NHS, "a.jpg": fundus()}))["a.jpg"] == filed_as("4857773456")
    usual = here.upload({"list.csv": listing("007"), "a.jpg": fundus("L", 1)})
    assert here.filed(usual)["a.jpg"] == filed_as("007")
    assert there.send(there.open_batch(), "list.csv", NHS).status_code == 400


@embedded
def test_a_zips_names_in_a_code_page_fit_the_manifest(admin):
    batch_id = admin.open_batch()
    admin.send(
        batch_id, "manifest.csv", listing("007", "Иванов/L.jpg") + "Петров/L.jpg,8,L,2024-11-30".encode()
    )
    admin.send(batch_id, "day.zip", in_code_page(["Иванов/L.jpg"], "cp866", str))
    assert admin.filed(batch_id)["day.zip/Иванов/L.jpg"][:2] == ("accepted", "007")


def test_a_long_manifest_that_is_cut_off_carries_on_when_sent_again(clinic, admin, monkeypatch):
    def add_the_first_rows_only(db, line, values):
        if manifest_rows.count_of(db, line):
            raise Unavailable("The disk is full.")
        add(db, line, values)

    def send():
        headers = {"File-Name": "manifest.csv", "Idempotency-Key": "list"}
        return admin.api("POST", f"batches/{batch_id}/files", data=rows, headers=headers).status_code

    add, batch_id = manifest_rows.add, admin.open_batch()
    rows = b"file,patient_id,eye,date\n" + b"".join(b"%d.jpg,A%d,L,2024-11-30\n" % (n, n) for n in range(25))
    monkeypatch.setattr(reception, "ROWS_AT_ONCE", 10)
    with monkeypatch.context() as patch:
        patch.setattr(manifest_rows, "add", add_the_first_rows_only)
        assert send() == 503
    assert (send(), send(), len(clinic.rows(ManifestRow))) == (201, 201, 25)
    admin.send(batch_id, "24.jpg", fundus())
    assert admin.filed(batch_id)["24.jpg"] == filed_as("A24")


@pytest.mark.filterwarnings("ignore")
def test_an_id_or_a_name_of_four_thousand_characters_is_no_outage(admin):
    long = "".join(random.Random(0).choices(string.ascii_letters, k=4000))
    rows = listing(long) + f"{long},7,L,2024-11-30".encode()
    receipt = admin.receipt(
        admin.upload({"manifest.csv": rows, "a.jpg": fundus(), "b.dcm": dicom(PatientID=long)})
    )
    for name in "a.jpg", "b.dcm":
        assert (receipt[name]["status"], "128 characters" in receipt[name]["reason"]) == ("held", True)


@embedded
def test_a_zip_of_exactly_the_limit_is_taken(admin, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    for count, status in (3, "skipped"), (4, "refused"):
        files = {f"{number}.jpg": fundus("L", number) for number in range(count)}
        assert admin.send(admin.open_batch(), "day.zip", zipped(files)).json["status"] == status


@embedded
def test_nobody_is_called_back_for_a_fault_of_export(clinic, admin):
    left = np.asarray(Image.open(io.BytesIO(fundus())))
    files = {"7_L.jpg": np.hstack([left[:, ::-1], left]), "8_L.jpg": np.rot90(left), "8_R.jpg": left[:, ::-1]}
    files = {name: saved(Image.fromarray(pixels), "JPEG") for name, pixels in files.items()}
    batch_id = admin.upload(files, pattern="{patient}_{eye}", visit_date="2024-11-30")
    clinic.analyse()
    page, lines = admin.page(f"/batches/{batch_id}"), admin.api("GET", f"batches/{batch_id}/receipt.csv").text
    assert ("Export again" in page, "Photograph again" in page) == (True, False)
    assert "The eye is absent" not in page
    assert (lines.count("export again,"), lines.count("photograph again,")) == (3, 0)


@embedded
def test_the_command_counts_faults_of_export_apart_from_retakes(installation, tmp_path):
    on_its_side = Image.open(io.BytesIO(fundus())).rotate(90, expand=True)
    (tmp_path / "7_L.jpg").write_bytes(saved(on_its_side, "JPEG"))
    installation.act_as("uploader")
    installation.serve()
    said = installation.run("upload", "7_L.jpg", "--patient", "7", "--date", "2024-11-30", "--wait").stderr
    assert "Eyes to photograph again: 1." in said  # the right eye, which has no photograph
    assert "Eyes to export again, with no new photograph: 1." in said


@embedded
def test_the_command_is_told_the_columns_once(installation, tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day" / "a.jpg").write_bytes(fundus())
    (tmp_path / "day" / "Patient list.csv").write_bytes(NHS)
    installation.act_as("uploader")
    installation.serve()
    stopped = installation.run("upload", "day", check=False).stderr
    assert all(part in stopped for part in ("--column", "NHS number", "No photograph was sent"))
    assert "4857773456" not in stopped
    assert "1 accepted" in installation.run("upload", "day", "--column", "patient_id=NHS number").stderr
    assert "1 duplicate" in installation.run("upload", "day").stderr
    assert installation.get("batches/2/receipt")["lines"][1]["patient_id"] == "4857773456"


@embedded
def test_the_page_asks_which_column_is_which_once(installation, page):
    given_a_new_administrator(installation, page)
    when_files_are_chosen(page, {"day.zip": zipped({"Patient list.csv": NHS, "a.jpg": fundus()})})
    expect(page.get_by_role("row", name="NHS number")).to_contain_text("4857773456")
    expect(page.get_by_role("button", name="Use these columns")).to_be_disabled()
    page.get_by_label("NHS number holds").select_option("Patient id")
    page.get_by_role("button", name="Use these columns").click()
    then_the_batch_finishes(page)
    expect(page.get_by_role("link", name="3 received")).to_be_visible()
    expect(page.get_by_role("row", name="a.jpg").last).to_contain_text("4857773456")

    page.goto(f"{installation.url}/upload")
    when_files_are_chosen(page, {"a.jpg": fundus("L", 1), "List.csv": NHS.replace(b"456", b"999")})
    then_the_batch_finishes(page)
    expect(page.get_by_role("row", name="a.jpg").last).to_contain_text("4857773999")

    page.goto(f"{installation.url}/upload")
    page.get_by_label("Let me check").check()
    when_files_are_chosen(page, {"a.jpg": fundus("L", 2), "List.csv": NHS})
    expect(page.get_by_label("NHS number holds")).to_have_value("patient_id")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("List.csv was not read")
