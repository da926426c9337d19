"""What no patient needs leaves the store, and no photograph ever does so by mistake."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from rimscreen.core.database import now
from rimscreen.core.keys import original_key, picture_key
from rimscreen.core.objects import open_objects
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.intake import actions
from rimscreen.records.tables.changes import Disposal
from rimscreen.records.tables.intake import Line
from rimscreen.serving import orphans
from rimscreen.settling.disposal import dispose
from rimscreen.trail.chain import seal
from rimscreen.trail.tables import Link
from tests.service.clinic import Clinic, embedded
from tests.service.erasing import digest, let_time_pass, stored, tables_with
from tests.service.grading import grade, set_rules
from tests.service.photographs import blank, dicom, fundus

DAY = "2024-03-01"
PDF = b"%PDF-1.7 a letter"


@pytest.fixture(autouse=True)
def a_day_has_passed(monkeypatch):
    monkeypatch.setattr(orphans, "IN_FLIGHT_FOR", timedelta(minutes=-1))


@pytest.fixture
def manager(clinic, admin):
    return clinic.user("manager")


def search_for(clinic, *files):
    seal(clinic.programme)
    for data in files:
        orphans.look_in(clinic.programme, digest(data)[:2])


def fail_after_storing(admin, monkeypatch, data):
    def fail(*_):
        raise sa.exc.OperationalError(None, None, ConnectionError())

    time.sleep(1)  # a bucket's times are in whole seconds
    with monkeypatch.context() as patch:
        patch.setattr(actions, "admit", fail)
        assert admin.send(admin.open_batch(), "a.jpg", data).status_code == 503


def delete(person, line_id):
    return person.api("POST", f"lines/{line_id}/delete")


def test_a_manager_deletes_a_stray_document(clinic, admin, manager):
    admin.upload({"Quill letter.pdf": PDF, "Quill scan.jpg": blank(), "Quill.zip": b"x", "a.jpg": fundus()})
    admin.upload({"Quill again.pdf": PDF})
    assert "not been analysed" in delete(manager, 1).json["message"]
    clinic.analyse()
    assert delete(clinic.user("uploader"), 1).status_code == 403
    assert delete(clinic.user("manager", "north"), 1).status_code == 404
    assert manager.page("/batches/1").count("/delete") == 3

    assert [delete(manager, line_id).status_code for line_id in (1, 1, 3, 4)] == [204, 204, 204, 409]
    assert "is deleted" in manager.submit("/lines/2/delete").text

    assert (stored(clinic, PDF), stored(clinic, blank()), bool(stored(clinic, fundus()))) == ([], [], True)
    assert tables_with(clinic, "quill") == set()
    assert (len(manager.get("studies")["studies"]), manager.get("failsafe/refused")["rows"]) == (1, [])
    assert manager.get("batches/1")["accepted"] == 1


def test_nothing_that_a_patient_needs_is_deleted_as_a_stray(clinic, admin, manager):
    files = [blank() + bytes([number]) for number in range(3)]
    admin.upload({"a.jpg": files[0], "b.jpg": files[1]}, patient_id="7", visit_date=DAY)
    set_rules(clinic, name="single")
    clinic.analyse()
    assert delete(manager, 1).status_code == 204
    assert "only photograph" in delete(manager, 2).json["message"]

    admin.upload({"R.jpg": files[2], "L.jpg": fundus()}, patient_id="8", visit_date=DAY)
    clinic.analyse()
    manager.post("studies/2/put-first")
    assert grade(clinic.user("grader"), "refer", "refer")["study_id"] == 2
    assert "referred" in delete(manager, 3).json["message"]

    admin.upload({"L.jpg": fundus()}, patient_id="9", visit_date=DAY)
    assert "held" in delete(manager, 5).json["message"]
    manager.post("held/5/discard")
    assert delete(manager, 5).status_code == 204
    assert all(stored(clinic, data) for data in (*files[1:], fundus()))


@embedded
def test_a_manifest_keeps_its_path_while_its_batch_is_open(admin, manager):
    admin.send(admin.open_batch(), "Monday/manifest.csv", f"file,patient_id,date\na.jpg,7,{DAY}")
    assert delete(manager, 1).status_code == 409
    admin.post("batches/1/close")
    assert delete(manager, 1).status_code == 204


def test_refused_discarded_and_rowless_files_go_after_a_month(clinic, admin, monkeypatch):
    discarded, held = (dicom(ImageLaterality="B", PatientID=number) for number in "12")
    admin.upload({"a.pdf": PDF, "b.dcm": discarded, "c.dcm": held, "d.jpg": fundus()})
    clinic.analyse()
    change = admin.post("held/2/discard")
    failed, late = fundus("R"), fundus("R", 1)
    fail_after_storing(admin, monkeypatch, failed)
    clinic.programme.objects.put(picture_key(digest(late), "view"), io.BytesIO(b"x"))
    going = PDF, discarded, failed, late

    for _ in range(2):
        search_for(clinic, *going, held, fundus())
        dispose(clinic.programme)
    assert all(stored(clinic, data) for data in going)
    assert [(one.due_at - now()).days for one in clinic.rows(Disposal)] == [29] * 4
    let_time_pass(clinic)

    assert [stored(clinic, data) for data in going] == [[]] * 4
    assert all(stored(clinic, data) for data in (held, fundus()))
    assert [row["file"] for row in admin.get("failsafe/refused")["rows"]] == ["a.pdf"]
    assert admin.api("POST", f"changes/{change['id']}/undo").status_code == 409
    assert admin.filed(admin.upload({"b.dcm": discarded}))["b.dcm"][0] == "held"


def test_a_file_that_is_sent_again_or_put_back_in_that_month_stays(clinic, admin, monkeypatch):
    held = dicom(ImageLaterality="B")
    admin.upload({"a.dcm": held})
    change = admin.post("held/1/discard")
    fail_after_storing(admin, monkeypatch, fundus())
    search_for(clinic, held, fundus())
    assert len(clinic.rows(Disposal)) == 2

    admin.post(f"changes/{change['id']}/undo")
    admin.upload({"a.jpg": fundus()})
    let_time_pass(clinic)

    assert stored(clinic, held) and stored(clinic, fundus())


@embedded
def test_an_upload_in_flight_is_no_orphan(clinic, admin, monkeypatch):
    monkeypatch.setattr(orphans, "IN_FLIGHT_FOR", timedelta(days=1))
    fail_after_storing(admin, monkeypatch, fundus())
    search_for(clinic, fundus())
    assert not clinic.rows(Disposal)


def test_a_disposal_between_an_uploads_two_steps_makes_it_start_again(clinic, admin, monkeypatch):
    admin.upload({"a.jpg": fundus()}, patient_id="7", visit_date=DAY)
    objects, batch_id = clinic.programme.objects, admin.open_batch()

    def put(key, file, real=objects.put):
        real(key, file)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(admin.post, "patients/1/erase", patient_id="7").result()

    with monkeypatch.context() as patch:
        patch.setattr(objects, "put", put)
        assert admin.send(batch_id, "a.jpg", fundus()).status_code == 503
    assert admin.send(batch_id, "a.jpg", fundus()).json["status"] == "accepted"
    let_time_pass(clinic)
    assert objects.get(original_key(digest(fundus()))) == fundus()


def test_a_disposal_waits_for_an_upload_that_is_committing(clinic, admin, monkeypatch):
    with clinic.database.write() as db:
        db.add(Disposal(sha256=digest(fundus()), due_at=now()))
    with ThreadPoolExecutor(1) as pool:

        def admit(*arguments, real=actions.admit):
            pool.submit(dispose, clinic.programme)
            time.sleep(1)
            real(*arguments)

        monkeypatch.setattr(actions, "admit", admit)
        admin.upload({"a.jpg": fundus()})
    assert (bool(stored(clinic, fundus())), clinic.rows(Disposal)) == (True, [])


def test_a_server_on_the_wrong_database_deletes_nothing(clinic, admin, stack, request, tmp_path, analyser):
    urls = request.getfixturevalue("services").new_installation() if stack == "scale" else {}
    programme = Programme(Settings(data=tmp_path / "other", **urls))
    programme.prepare()
    wrong = Clinic(programme, analyser)
    programme.objects = open_objects(clinic.programme.settings)
    orphans.look_in(programme, "00")  # while it is empty, as during a restore
    wrong.user("admin")
    time.sleep(1)
    admin.upload({"a.jpg": fundus()})
    seal(clinic.programme)

    for _ in range(2):  # the second time, the store has the wrong database's head
        orphans.look_in(programme, digest(fundus())[:2])
        seal(programme)

    assert not wrong.rows(Disposal)
    programme.database.engine.dispose()


@embedded
def test_an_older_copy_of_the_database_deletes_nothing(clinic, admin):
    settings, objects = clinic.programme.settings, clinic.programme.objects
    seal(clinic.programme)
    database, head = settings.in_data("rimscreen.sqlite").read_bytes(), objects.get("audit/head")
    time.sleep(0.1)
    admin.upload({"a.jpg": fundus()})
    clinic.analyse()
    admin.upload({"b.jpg": fundus("R")})
    seal(clinic.programme)
    clinic.database.engine.dispose()
    settings.in_data("rimscreen.sqlite").write_bytes(database)
    assert clinic.rows(Link) and not clinic.rows(Line)

    orphans.look_in(clinic.programme, digest(fundus("R"))[:2])
    objects.put("audit/head", io.BytesIO(head))  # as when a whole old folder is copied over the new
    search_for(clinic, fundus())

    assert not clinic.rows(Disposal)
