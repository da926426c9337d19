"""Nothing of an erased patient stays, nothing more is written to them, and nobody else loses anything."""

import re
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from pydicom import uid

from rimscreen.audit.tables import Event
from rimscreen.core.database import Table, Text
from rimscreen.core.problems import Unavailable
from rimscreen.intake.answers import remember
from rimscreen.records import personal
from rimscreen.records.erased import Erased
from rimscreen.records.tables.changes import Mistake
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.grading import Flag, Grade
from rimscreen.records.tables.intake import ColumnAnswer, Line, ManifestRow
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Placement, Study
from rimscreen.settling import belongings
from rimscreen.tables import metadata
from tests.service.clinic import embedded
from tests.service.erasing import digest, let_time_pass, stored, tables_with
from tests.service.grading import circle, eyes, grade, post, set_rules, take
from tests.service.photographs import blank, dicom, fundus, zipped
from tests.service.test_access import private_routes

DAY = "2024-03-01"
ANNA = {"PatientID": "QX7731", "PatientName": "Quill^Anna", "PatientBirthDate": "19500607"}
SIGNS = ("quill", "qx7731", "1950-06-07")
PDF = b"%PDF-1.7 a letter"

at_scale = pytest.mark.parametrize("stack", ["scale"])


def erase(admin, number=1, typed="QX7731"):
    return admin.api("POST", f"patients/{number}/erase", json={"patient_id": typed})


def everything_shown(clinic, admin):
    """The paths of the pages, calls and downloads that still name her."""
    paths = {path for method, path in private_routes(clinic) if method == "GET"}
    paths |= {re.sub(r"/1\b", f"/{number}", path) for path in paths for number in (2, 3)}
    for name in ("refused", "held", "without-file", "unidentified", "mistakes"):
        paths |= {f"/failsafe/{name}", f"/api/v1/failsafe/{name}", f"/api/v1/failsafe/{name}.csv"}
    return {path for path in paths if re.search("|".join(SIGNS), str(admin.browser.get(path).data), re.I)}


def test_erasure_has_been_told_of_every_column_that_could_hold_a_name():
    """Name a new column in `records/personal.py`. If it is personal, wipe it in `settling/wiping.py` too."""

    def is_code(hint):
        parts = [part for part in typing.get_args(hint) if part is not type(None)]
        return typing.get_origin(hint) is typing.Literal or (bool(parts) and all(map(is_code, parts)))

    codes = {
        f"{mapper.local_table.name}.{name}"
        for mapper in Table.registry.mappers
        for owner in mapper.class_.__mro__
        for name, hint in vars(owner).get("__annotations__", {}).items()
        if is_code(hint)
    }
    columns = {str(column): column for table in metadata.sorted_tables for column in table.columns}
    kinds = Text | sa.String | sa.JSON | sa.LargeBinary
    free = {name for name, column in columns.items() if isinstance(column.type, kinds)} - codes
    told = [
        f"{table}.{column}"
        for group in (personal.WIPED, personal.DELETED, personal.KEPT)
        for table, names in group.items()
        for column in names
    ]
    assert sorted(free - set(told)) == []
    assert sorted(set(told) - set(columns)) == []
    assert len(told) == len(set(told))


def test_a_patient_leaves_counts_but_no_name_file_or_picture(clinic, admin):
    manager, folder = clinic.user("manager"), "export/Quill Anna QX7731"
    ids = {"AccessionNumber": "Quill-1", "StudyInstanceUID": "1.2.7731", "SeriesInstanceUID": "1.2.7731.1"}
    hers = {
        f"{folder}/R.dcm": dicom("R", PatientSex="F", **ANNA, **ids),
        f"{folder}/L.jpg": fundus("L"),
        f"{folder}/letter.pdf": PDF,
        f"{folder}/cut.jpg": fundus("R")[:9000],
        f"{folder}/unlisted.jpg": fundus("R", 5),
        f"{folder}/scan.dcm": dicom(SOPClassUID=uid.OphthalmicTomographyImageStorage, PatientID=""),
        f"{folder}/both.dcm": dicom(ImageLaterality="B", **ANNA),
        f"{folder}/Thumbs.db": b"x",
        f"{folder}/empty.jpg": b"",
        f"{folder}/more.zip": zipped({"notes.txt": b"words"}),
    }
    others = {
        "export/Lee/a.dcm": dicom(PatientID="8"),
        "export/Lee/b.pdf": PDF + b"2",
        "export/c.jpg": blank(),
    }
    rows = "".join(f"{name},QX7731,{DAY},Anna Quill\n" for name in ("L.jpg", "Quill-lost.jpg"))
    admin.upload({"export/manifest.csv": f"file,patient_id,date,name\n{rows}"} | hers | others)
    admin.upload({"Quill.dcm": hers[f"{folder}/R.dcm"]}, patient_id="qx 7731", visit_date=DAY)
    admin.upload({"From Anna Quill.pdf": PDF + b"3"})
    set_rules(clinic, name="single")
    clinic.analyse()
    grader = clinic.user("grader")
    while (review := take(grader))["study_id"] != 1:
        grader.post(f"reviews/{review['id']}/skip")
    post(grader, review, "impression", eyes=eyes("refer"))
    outlines = {"disc": circle(50), "cup": [(333.33, 350), *circle(30)[1:]]}
    assert post(grader, review, "corrections", photograph_id=1, outlines=outlines).status_code == 204
    grade(grader, "refer", note="Quill has a naevus", urgent=True)
    admin.post("studies/1/referral", step="sent", note="Rang Mrs Quill", destination="Quill's own doctor")
    admin.post("photographs/1/mistakes", kind="eye", note="Quill")
    export = admin.post("exports")
    assert admin.api("GET", f"exports/{export['id']}.csv").status_code == 200
    for kind in ("programme", "graders", "model"):
        admin.post(f"reports/{kind}/issue")
    assert "QX7731" in admin.submit("/studies", patient="Quill").text

    assert [erase(manager).status_code, erase(admin, typed="8").status_code] == [403, 400]
    assert erase(admin).json["code"] == "unsettled"
    admin.post(f"held/{admin.get('held')['held'][0]['id']}/discard")
    receipt, outcomes = admin.get("batches/1"), admin.get("reports/programme")["outcomes"]
    events = [(event.id, event.kind, event.details) for event in clinic.rows(Event)]
    assert len(everything_shown(clinic, admin)) > 5

    assert erase(admin).status_code == 204

    assert [(event.id, event.kind, event.details) for event in clinic.rows(Event)][: len(events)] == events
    assert (admin.get("batches/1"), admin.get("reports/programme")["outcomes"]) == (receipt, outcomes)
    gone = [*hers.values(), b"words", PDF + b"3"]
    assert [stored(clinic, data) for data in gone] == [[]] * len(gone)
    assert all(stored(clinic, data) for data in others.values())
    assert set(others) < set(admin.receipt(1))
    assert everything_shown(clinic, admin) == set()
    for path in ("/studies/1", "/patients/1", "/photographs/1/view.jpg", "/photographs/2/view.jpg"):
        assert admin.browser.get(path).status_code == 404
    assert admin.api("GET", f"exports/{export['id']}.csv").status_code == 404
    assert admin.api("POST", "changes/1/undo").status_code == 409
    let_time_pass(clinic)
    assert tables_with(clinic, *SIGNS, "1.2.7731", "333.33", *map(digest, gone)) == set()
    objects = clinic.programme.objects
    assert not [key for key in objects.keys("") if re.search(b"quill|qx7731", objects.get(key), re.I)]
    if not clinic.programme.settings.database_url:
        assert b"Quill" not in clinic.programme.settings.in_data("rimscreen.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("hers", "other", "fate"),
    [
        ("7/a.dcm", "7/b.jpg", "erased"),
        ("Quill.zip/a.dcm", "Quill.zip/b.jpg", "erased"),
        ("a.dcm", "anna_quill_2.jpg", "erased"),
        ("Mrs Quill/a.dcm", "Mrs Quill/b.pdf", "erased"),
        ("a.dcm", "7_letter.pdf", "erased"),
        ("Anything/a.dcm", "Anything/Thumbs.db", "erased"),
        ("Mrs Quill/a.dcm", "Mrs Quill/b.jpg", "asked"),
        ("Day 7/a.dcm", "Day 7/b.jpg", "kept"),
        ("export/a.dcm", "export/Smith.pdf", "kept"),
        ("a.dcm", "IMG_7.jpg", "kept"),
        ("7/a.dcm", "70/b.jpg", "kept"),
        ("a.dcm", "Quillan.pdf", "kept"),
    ],
)
@embedded
def test_a_file_that_states_no_patient_is_judged_by_its_path(clinic, admin, hers, other, fate):
    data = fundus("R") if other.endswith("jpg") else PDF
    admin.upload({hers: dicom(PatientID="7", PatientName="Quill^Anna"), other: data})
    clinic.analyse()

    assert erase(admin, typed="7").status_code == (409 if fate == "asked" else 204)

    assert clinic.rows(Line)[1].erased == (fate == "erased")
    assert other.endswith(".db") or bool(stored(clinic, data)) == (fate != "erased")


@embedded
@pytest.mark.parametrize(("second", "fate"), [("Lee", "erased"), ("Kim", "kept")])
def test_where_each_patient_has_a_folder_its_name_does_not_matter(clinic, admin, second, fate):
    folders = {"7": "Annie", "8": "Kim", "9": second}
    files = {f"out/{folder}/{number}.dcm": dicom(PatientID=number) for number, folder in folders.items()}
    admin.upload(files | {"out/Annie/letter.pdf": PDF})
    clinic.analyse()
    assert erase(admin, typed="7").status_code == 204
    assert bool(stored(clinic, PDF)) == bool(tables_with(clinic, "annie")) == (fate == "kept")


def test_other_patients_lose_nothing(clinic, admin):
    shared, moved, bos = fundus("L"), fundus("R"), dicom("R", PatientID="8", PatientName="Kim^Bo")
    admin.upload({"Anna Quill/a.dcm": dicom(**ANNA), "Anna Quill/b.dcm": bos})
    admin.upload({"Quill-L.jpg": shared, "Quill-R.jpg": moved}, patient_id="QX7731", visit_date="2024-06-01")
    clinic.user("uploader", "north").upload({"a.jpg": shared})
    clinic.analyse()
    admin.post("photographs/4/move", patient_id="8", visit_date="2024-06-01")

    assert erase(admin).status_code == 204

    assert all(stored(clinic, data) for data in (shared, moved, bos))
    assert admin.filed(1)["(erased)/b.dcm"] == ("accepted", "8", DAY, "R")
    assert len(admin.get("patients/2")["studies"]) == 2
    assert tables_with(clinic, *SIGNS) == set()


def test_a_twin_keeps_their_lines_and_rows(clinic, admin):
    for name, eye in (("Quill", "R"), ("Kim", "L")):
        manifest = f"file,patient_id,date,name\n{name}.jpg,{name}1,{DAY},{name}"
        admin.upload({"manifest.csv": manifest, f"{name}.jpg": fundus(eye)})
    clinic.set(Patient, identifier="7", key="7")  # as an upgrade may find them
    for table in (Line, ManifestRow):
        with clinic.database.write() as db:
            named = sa.update(table).where(table.patient_key.is_not(None))
            db.execute(named.values(patient_identifier="7", patient_key="7"))

    assert erase(admin, typed="7").status_code == 204

    assert tables_with(clinic, "quill") == set()
    assert (admin.filed(2)["Kim.jpg"][1], clinic.rows(ManifestRow)[1].patient_name) == ("7", "Kim")


def test_a_patient_with_no_photograph_left_is_found_and_erased(clinic, admin):
    admin.upload({"a.dcm": dicom(**ANNA)})
    clinic.analyse()
    admin.post("photographs/1/move", patient_id="8", visit_date=DAY)

    found = admin.post("studies/search", patient="anna quill")
    assert (found["studies"], [one["id"] for one in found["unphotographed"]]) == ([], [1])
    assert 'href="/patients/1"' in admin.submit("/studies", patient="qx7731").text
    assert clinic.user("manager", "north").post("studies/search", patient="quill")["unphotographed"] == []
    assert admin.post("studies/search", patient="8")["unphotographed"] == []

    assert "is erased" in admin.submit("/patients/1/erase", patient_id="QX7731").text
    assert tables_with(clinic, *SIGNS) == set()
    assert admin.post("studies/search", patient="erased")["unphotographed"] == []
    assert admin.browser.get("/photographs/1/view.jpg").status_code == 200


def test_someone_whom_only_a_manifest_names_is_found_and_erased(clinic, admin):
    batch_id = admin.open_batch()
    rows = f"a.jpg,QX7731,{DAY},Anna Quill,1950-06-07\nb.jpg,8,{DAY},Bo Kim,1960-01-02"
    admin.send(batch_id, "manifest.csv", f"file,patient_id,date,name,birth_date\n{rows}")

    def erase_her():
        return admin.api("POST", "patients/erase", json={"patient_id": "QX7731"})

    assert "still bringing" in erase_her().json["message"]
    admin.post(f"batches/{batch_id}/close")
    (found,) = admin.post("studies/search", patient="qx7731")["unphotographed"]
    assert (found["id"], found["name"]) == (None, "Anna Quill")

    assert [erase_her().status_code, erase_her().status_code] == [204, 404]
    assert tables_with(clinic, *SIGNS) == set()
    assert [row["patient_id"] for row in admin.get(f"batches/{batch_id}/missing")["missing"]] == ["8"]


@embedded
def test_a_row_that_was_taken_for_headings_goes(clinic, admin):
    admin.upload({"a.dcm": dicom(**ANNA)})
    with clinic.database.write() as db:
        remember(db, admin.user, 1, {"Record": "patient_id"})
        remember(db, admin.user, 1, {"QX7731": "patient_id", "Anna Quill": "name"})
    assert erase(admin).status_code == 204
    assert (tables_with(clinic, *SIGNS), len(clinic.rows(ColumnAnswer))) == (set(), 1)


def test_a_batch_that_was_opened_for_them_takes_no_more(admin):
    batch_id = admin.open_batch(patient_id="QX7731", visit_date=DAY)
    admin.send(batch_id, "a.jpg", fundus())
    assert erase(admin).status_code == 204
    assert admin.send(batch_id, "Quill.jpg", fundus("R")).status_code == 409


@embedded
def test_a_file_that_is_called_erased_is_not(admin):
    admin.upload({"(erased)": b""})
    assert [row["file"] for row in admin.get("failsafe/refused")["rows"]] == ["(erased)"]


def test_an_erasure_stands_while_the_store_is_out(clinic, admin, monkeypatch):
    file = dicom(**ANNA)
    admin.upload({"a.dcm": file})

    def out(_):
        raise Unavailable("The store is out.")

    with monkeypatch.context() as patch:
        patch.setattr(clinic.programme.objects, "delete", out)
        assert erase(admin).status_code == 204
    assert stored(clinic, file)
    let_time_pass(clinic)
    assert not stored(clinic, file)


WRITES = {
    "referral": ("studies/1/referral", {"step": "closed", "reason": "other", "note": "Quill"}),
    "mistake": ("photographs/1/mistakes", {"kind": "eye", "note": "Quill"}),
    "move": ("photographs/1/move", {"patient_id": "8", "visit_date": DAY}),
    "amendment": ("studies/1/amendments", {"eyes": eyes(), "reason": "Quill"}),
    "flag": ("flags/1/settle", {"action": "Quill"}),
    "merge": ("patients/1/merge", {"into_patient_id": "8"}),
}


@pytest.fixture
def referred(clinic, admin):
    admin.upload({f"{eye}.dcm": dicom(eye, **ANNA) for eye in "RL"})
    set_rules(clinic, name="single")
    clinic.analyse()
    grade(clinic.user("grader"), "refer", urgent=True)
    admin.upload({"b.dcm": dicom(PatientID="8")})


def assert_nothing_is_left(clinic):
    assert tables_with(clinic, *SIGNS) == set()
    assert [one.study_id for one in clinic.rows(Placement, photograph_id=1)] == [1]


def test_nothing_is_written_afterwards(clinic, admin, referred):
    erase(admin)
    for path, body in WRITES.values():
        assert admin.api("POST", path, json=body).status_code in (404, 409), path

    def change(table, **values):
        return lambda db: [setattr(db.get_one(table, 1), name, value) for name, value in values.items()]

    step = {"step": "closed", "day": clinic.rows(Study)[0].visit_date, "note": "Quill"}
    # As a use case would that had checked nothing.
    for write in (
        lambda db: db.add(Mistake(photograph_id=1, reporter_id=1, kind="eye", note="Quill")),
        lambda db: db.add(FollowUpStep(follow_up=db.get_one(FollowUp, 1), **step)),
        lambda db: db.add(Study(site_id=1, patient_id=1)),
        change(Patient, name="Quill", erased_at=None),
        change(Study, state="ready"),
        change(Photograph, accession_number="Quill"),
        change(Placement, study_id=2),
        change(FollowUp, destination="Quill"),
        change(Grade, note="Quill"),
        change(Flag, action="Quill"),
    ):
        with pytest.raises(Erased), clinic.database.write() as db:
            write(db)
    assert_nothing_is_left(clinic)


def test_a_write_that_comes_during_an_erasure_waits_and_is_refused(clinic, admin, referred, monkeypatch):
    answers, real = [], belongings.find
    with ThreadPoolExecutor(len(WRITES)) as pool:

        def find(*arguments):
            answers.extend(pool.submit(admin.api, "POST", path, json=body) for path, body in WRITES.values())
            time.sleep(1)  # for each to get as far as it can
            return real(*arguments)

        monkeypatch.setattr(belongings, "find", find)
        assert erase(admin).status_code == 204

    assert {answer.result().status_code for answer in answers} <= {404, 409}
    assert_nothing_is_left(clinic)


def test_an_erasure_waits_for_a_write_that_has_begun_and_wipes_it(clinic, admin, referred):
    with ThreadPoolExecutor(1) as pool, clinic.database.write() as db:
        db.add(Mistake(photograph_id=1, reporter_id=1, kind="eye", note="Quill"))
        db.flush()
        answer = pool.submit(erase, admin)
        time.sleep(1)
        assert not answer.done()
    assert answer.result().status_code == 204
    assert_nothing_is_left(clinic)


@at_scale
def test_a_move_that_races_an_erasure_comes_wholly_before_it_or_not_at_all(clinic, admin):
    for number in range(1, 21):
        file = fundus(number=number)
        admin.upload({"a.jpg": file}, patient_id=f"Q{number}", visit_date=DAY)
        (patient,) = clinic.rows(Patient, identifier=f"Q{number}")
        erasing = threading.Thread(target=erase, args=[admin, patient.id, patient.identifier])
        erasing.start()
        time.sleep(number / 1000)
        moved = admin.api("POST", f"photographs/{number}/move", json={"patient_id": "8", "visit_date": DAY})
        erasing.join()

        (photograph,) = clinic.rows(Photograph, id=number)
        (placement,) = clinic.rows(Placement, photograph_id=number, replaced_at=None)
        (study,) = clinic.rows(Study, id=placement.study_id)
        assert clinic.rows(Patient, id=patient.id)[0].erased_at
        assert moved.status_code in (200, 201, 404, 409)
        was_moved = moved.status_code < 300
        assert [study.patient_id != patient.id, not photograph.erased, bool(stored(clinic, file))] == [
            was_moved
        ] * 3
