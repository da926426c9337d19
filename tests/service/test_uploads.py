"""Manifests, patterns and ZIPs, through the API."""

import csv
import io
import struct
import zipfile

from PIL import ExifTags, Image

from rimscreen.intake import limits
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.studies import Photograph, Round, Study
from tests.service.clinic import embedded
from tests.service.photographs import blank, dicom, fundus, zipped

DAY = "2024-03-01"
HEADER = "file,patient_id,eye,date\n"


def sheet(person, batch_id):
    text = person.api("GET", f"batches/{batch_id}/receipt.csv").data.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_a_zip_with_a_manifest_is_filed_and_accounted_for(clinic, admin):
    rows = [
        "a.1.jpg,007,R",
        "a.2.jpg,007,left",
        "p2/眼.jpg,=1+1,R",
        "p3/眼.jpg,9,OS",
        "lost.jpg,10,R",
        "bad.jpg,11,X",
    ]
    archive = zipped(
        {
            "day/a.1.jpg": fundus("R"),
            "day/a.2.jpg": fundus("L"),
            "day\\p2\\眼.jpg": fundus("R", 1),
            "day/p3/眼.jpg": blank(),
            "day/bad.jpg": fundus("R", 2),
            "day/IMG_0001.jpg": fundus("R", 3),
            "day/inner.zip": b"PK",
            "day/empty/": b"",
            "__MACOSX/day/._manifest.csv": b"x",
            "day/Manifest.csv": HEADER + "".join(f"{row},{DAY}\n" for row in rows),
        }
    )
    batch_id = admin.upload({"x.zip": archive})
    clinic.analyse()

    assert admin.filed(batch_id) == {
        "x.zip/day/Manifest.csv": ("skipped", None, None, None),
        "x.zip/day/a.1.jpg": ("accepted", "007", DAY, "R"),
        "x.zip/day/a.2.jpg": ("accepted", "007", DAY, "L"),
        "x.zip/day\\p2\\眼.jpg": ("accepted", "=1+1", DAY, "R"),
        "x.zip/day/p3/眼.jpg": ("accepted", "9", DAY, "L"),
        "x.zip/day/bad.jpg": ("held", "11", None, None),
        "x.zip/day/IMG_0001.jpg": ("accepted", None, None, "R"),
        "x.zip/day/inner.zip": ("refused", None, None, None),
        "x.zip/__MACOSX/day/._manifest.csv": ("skipped", None, None, None),
        "x.zip": ("skipped", None, None, None),
    }
    lines = admin.receipt(batch_id)
    assert lines["x.zip/day/a.1.jpg"]["photograph"]["eye_source"] == "manifest"
    assert "no row" in lines["x.zip/day/IMG_0001.jpg"]["reason"]
    assert "Row 7" in lines["x.zip/day/bad.jpg"]["reason"]
    rows = sheet(admin, batch_id)
    assert [(row["section"], row["patient_id"], row["eye"], row["file"]) for row in rows[:3] + rows[13:]] == [
        ("photograph again", "'=1+1", "L", ""),
        ("photograph again", "9", "R", ""),
        ("photograph again", "9", "L", "x.zip/day/p3/眼.jpg"),
        ("missing", "10", "R", "lost.jpg"),
    ]
    page = admin.page(f"/batches/{batch_id}")
    assert page.index("Photograph again") < page.index("Received") < page.index("lost.jpg")

    before = [len(clinic.rows(table)) for table in (Photograph, Study, AnalysisJob, Round)]
    again = admin.get(f"batches/{admin.upload({'x.zip': archive})}")
    assert [again[count] for count in ("received", "accepted", "duplicate", "held")] == [10, 0, 6, 0]
    assert [len(clinic.rows(table)) for table in (Photograph, Study, AnalysisJob, Round)] == before
    assert len(admin.get("held")["held"]) == 1


@embedded
def test_a_row_finds_its_file_however_the_path_is_written(admin):
    rows = [
        "C:\\export\\day\\a.jpg,1",
        "./B.JPG,2",
        "c,3",
        "é.jpg,4",
        "deep.jpg,5",
        "twice.jpg,6",
        "twice.jpg,7",
    ]
    names = ["day/a.jpg", "day/b.jpg", "day/c.png", "day/e\u0301.jpg", "day/x/deep.jpg", "day/twice.jpg"]
    files = {name: fundus(number=number) for number, name in enumerate(names)}
    batch_id = admin.upload(
        {"day/manifest.csv": "file,patient_id\n" + "\n".join(rows)} | files, visit_date=DAY
    )

    filed = admin.filed(batch_id)
    assert [filed[name][:2] for name in names[:5]] == [("accepted", str(number)) for number in range(1, 6)]
    assert "Rows 7 and 8" in admin.receipt(batch_id)["day/twice.jpg"]["reason"]
    assert admin.get(f"batches/{batch_id}/missing")["missing"] == []


@embedded
def test_a_manifest_never_names_another_days_photograph(admin):
    monday, tuesday = f"{HEADER}IMG_1.jpg,1,R,{DAY}", f"{HEADER}IMG_2.jpg,2,R,{DAY}"
    folders = {"mon/manifest.csv": monday, "tue/manifest.csv": tuesday, "tue/IMG_1.jpg": fundus()}
    zips = {"mon.zip": zipped({"manifest.csv": monday}), "tue.zip": zipped({"IMG_1.jpg": fundus("R")})}

    assert admin.filed(admin.upload(folders))["tue/IMG_1.jpg"][:2] == ("accepted", None)
    assert admin.filed(admin.upload(zips))["tue.zip/IMG_1.jpg"][:2] == ("accepted", None)
    alone = {"lists/manifest.csv": monday, "pictures/IMG_1.jpg": fundus(number=1)}
    assert admin.filed(admin.upload(alone))["pictures/IMG_1.jpg"][:2] == ("accepted", "1")


@embedded
def test_a_row_that_fits_two_files_is_put_before_a_person(admin):
    files = {"manifest.csv": f"{HEADER}a.jpg,1,R,{DAY}", "p1/a.jpg": fundus("R"), "p2/a.jpg": fundus("R", 1)}
    lines = admin.receipt(admin.upload(files))

    assert (lines["p2/a.jpg"]["status"], "more than one file" in lines["p1/a.jpg"]["reason"]) == (
        "held",
        True,
    )
    assert [one["photograph"]["file"] for one in admin.get("mistakes")["mistakes"]] == ["p1/a.jpg"]


@embedded
def test_tags_come_before_the_manifest_and_another_patient_is_held(admin):
    rows = ["a.dcm,007,R", "b.dcm,8,L", "c.dcm,9,L", "x_OD.jpg,10,L"]
    files = {
        "manifest.csv": HEADER + "".join(f"{row},{DAY}\n" for row in rows) + "d.jpg,11",
        "a.dcm": dicom("L"),
        "b.dcm": dicom("L"),
        "c.dcm": dicom("L", PatientID="ANONYMOUS"),
        "x_OD.jpg": fundus(),
        "d.jpg": fundus(number=1),
    }
    batch_id = admin.upload(files)
    assert list(admin.filed(batch_id).values())[1:] == [
        ("accepted", "007", DAY, "L"),
        ("held", "007", None, None),
        ("accepted", "9", DAY, "L"),
        ("accepted", "10", DAY, "L"),
        ("held", "11", None, None),
    ]
    assert "other eye" in admin.receipt(batch_id)["a.dcm"]["reason"]

    admin.upload(files, visit_date=DAY)
    assert [held["file"] for held in admin.get("held")["held"]] == ["b.dcm"]


def test_a_manifest_sends_files_to_the_senders_other_sites_only(clinic, admin):
    clinic.user("manager", "north")
    manifest = (
        f"file,patient_id,date,site\na.jpg,Quill,{DAY},North\nb.jpg,2,{DAY},\nlost.jpg,Quill,{DAY},north"
    )
    batch_id = admin.upload({"manifest.csv": manifest, "a.jpg": fundus(), "b.jpg": fundus("R")})
    assert [study["site"] for study in admin.get("studies")["studies"]] == ["main", "north"]

    uploader = clinic.user("uploader")
    assert "Quill" not in uploader.page(f"/batches/{batch_id}") + str(sheet(uploader, batch_id))
    line = uploader.receipt(uploader.upload({"manifest.csv": manifest, "a.jpg": fundus()}))["a.jpg"]
    assert (line["status"], "no site called North" in line["reason"]) == ("held", True)


@embedded
def test_a_manifest_that_is_late_or_unclear_stops_the_sender(clinic, admin):
    unclear = f"{HEADER}a.jpg,1,R,01/02/2024"
    batch_id = admin.open_batch()
    assert "date order" in admin.send(batch_id, "manifest.csv", unclear).json["message"]
    refused = admin.send(batch_id, "x.zip", zipped({"a.jpg": fundus(), "manifest.csv": unclear})).json
    assert (refused["status"], "01/02/2024" in refused["reason"], clinic.rows(Photograph)) == (
        "refused",
        True,
        [],
    )

    admin.submit("/settings/dates", date_order="day_first")
    admin.send(batch_id, "a.jpg", fundus())
    assert admin.send(batch_id, "manifest.csv", unclear).status_code == 409
    assert (
        admin.filed(admin.upload({"manifest.csv": unclear, "a.jpg": fundus("R")}))["a.jpg"][2] == "2024-02-01"
    )


@embedded
def test_a_pattern_files_what_its_preview_shows(admin):
    names = ["007_20240301_OD.jpg", "007_01-02-2024_OS.jpg", "IMG_0001.jpg"]
    pattern = "{patient}_{date}_{eye}"
    preview = admin.post("patterns/preview", pattern=pattern, files=names)["files"]
    filed = admin.filed(admin.upload({name: fundus(number=name) for name in names}, pattern=pattern))

    assert [(one["patient_id"], one["visit_date"], bool(one["fault"])) for one in preview] == [
        ("007", DAY, False),
        ("007", None, True),
        (None, None, False),
    ]
    assert [filed[name][:3] for name in names] == [
        ("accepted", "007", DAY),
        ("held", "007", None),
        ("accepted", None, None),
    ]


@embedded
def test_a_zip_that_cannot_be_unpacked_says_why_and_a_bad_entry_costs_only_itself(admin):
    whole = zipped({"a.jpg": fundus(), "Ф.jpg": fundus("R")}, zipfile.ZIP_STORED)
    index = whole.index(b"PK\x01\x02")
    unflagged = whole.replace(b"\x14\x00\x00\x08", b"\x14\x00\x00\x00")
    many = struct.pack("<4s28xQQ8x", b"PK\x06\x06", 10**7, 10**9) + b"PK\x06\x07" + bytes(16) + whole[-22:]
    bomb = bytearray(zipped({f"{number}": b"x" for number in range(20)}))
    for at in range(len(bomb)):
        if bomb.startswith(b"PK\x01\x02", at):
            bomb[at + 24 : at + 28] = struct.pack("<I", 4 * 10**9)
    lines = admin.receipt(
        admin.upload(
            {
                "cut.zip": whole[:-100],
                "spoilt.zip": unflagged[:500] + b"????" + unflagged[504:],
                "locked.zip": whole[: index + 8] + b"\x01" + whole[index + 9 :],
                "large.zip": whole[: index + 24] + struct.pack("<I", 10**9) + whole[index + 28 :],
                "lzma.zip": zipped({"a.jpg": b"x"}, zipfile.ZIP_LZMA),
                "many.zip": many,
                "bomb.zip": bytes(bomb),
            }
        )
    )
    assert lines["spoilt.zip/Ф.jpg"]["status"] == "accepted"
    for name, cause in {
        "cut.zip": "cut short",
        "spoilt.zip/a.jpg": "damaged",
        "locked.zip/a.jpg": "password",
        "large.zip/a.jpg": "256 MB",
        "lzma.zip/a.jpg": "Deflate",
        "many.zip": "150,000 entries",
        "bomb.zip": "50 GB",
    }.items():
        assert (lines[name]["status"], cause in lines[name]["reason"]) == ("refused", True), name


@embedded
def test_too_many_pixels_or_files_are_refused_with_no_worker(clinic, admin):
    file = io.BytesIO()
    Image.new("1", (11_000, 11_000)).save(file, "PNG")
    batch_id = admin.open_batch()
    assert "megapixels" in admin.send(batch_id, "a.png", file.getvalue()).json["reason"]

    clinic.set(Batch, received=limits.MAX_FILES - 2)
    assert "limit" in admin.send(batch_id, "x.zip", zipped(dict.fromkeys("abc", "a"))).json["reason"]
    assert admin.send(batch_id, "a.jpg", fundus()).status_code == 201
    assert "150,000 files" in admin.send(batch_id, "b.jpg", fundus("R")).json["message"]


@embedded
def test_a_browser_may_send_more_than_a_form_may_hold(admin):
    batch_id, csrf = admin.open_batch(), {"X-CSRFToken": admin.csrf_token()}
    manifest = f"{HEADER}a.jpg,7,L,{DAY}" + "\n" * 2**21

    for action, name, data in [
        ("manifest", "list.csv", manifest),
        ("files", "a.jpg", fundus() + bytes(2**21)),
    ]:
        path = f"/api/v1/batches/{batch_id}/{action}"
        assert admin.browser.post(path, data=data, headers=csrf | {"File-Name": name}).status_code == 201
    assert admin.filed(batch_id)["a.jpg"] == ("accepted", "7", DAY, "L")


def test_a_request_made_twice_makes_one_line(clinic, admin):
    batch_id = admin.open_batch()

    def send(name, key, data):
        headers = {"File-Name": name, "Idempotency-Key": key}
        return admin.api("POST", f"batches/{batch_id}/files", headers, data=data)

    for _ in range(2):
        assert send("a.jpg", "1", fundus()).json["status"] == "accepted"
        assert send("x.zip", "2", zipped({"b.jpg": fundus("R")})).json["status"] == "skipped"
    assert send("other.jpg", "1", fundus()).status_code == 409
    assert [line.file for line in clinic.rows(Line)] == ["a.jpg", "x.zip/b.jpg", "x.zip"]


def test_an_interrupted_upload_is_finished_by_sending_it_again(clinic, admin):
    files = {"r.dcm": dicom("R"), "l.dcm": dicom("L")}
    admin.send(admin.open_batch(), "r.dcm", files["r.dcm"])
    clinic.analyse()

    batch_id = admin.upload(files)
    clinic.analyse()

    assert [line[0] for line in admin.filed(batch_id).values()] == ["duplicate", "accepted"]
    assert [len(one.placement_ids) for one in clinic.rows(Round)] == [2]


def test_the_camera_is_named_by_tags_then_the_manifest_then_exif(clinic, admin):
    def with_exif(make, model, number):
        exif, file = Image.Exif(), io.BytesIO()
        exif.update({ExifTags.Base.Make: make, ExifTags.Base.Model: model})
        Image.open(io.BytesIO(fundus())).save(file, "JPEG", exif=exif, quality=80 + number)
        return file.getvalue()

    rows = ["a,007,2024-03-01,Van", "b,2,2024-03-01,Van", *(f"{name},{name}1,2024-03-01," for name in "cde")]
    admin.upload(
        {
            "manifest.csv": "\n".join(["file,patient_id,date,camera", *rows]).encode(),
            "a.dcm": dicom(Manufacturer="Heron"),
            "b.jpg": with_exif("Wren", "W1", 1),
            "c.jpg": with_exif("Wren", "W1", 2),
            "d.jpg": with_exif("Wren", "Wren W1 ", 3),
            "e.jpg": fundus(),
        }
    )
    assert [one.camera for one in clinic.rows(Photograph)] == ["Heron", "Van", "Wren W1", "Wren W1", None]
