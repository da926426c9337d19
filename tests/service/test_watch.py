"""`rimscreen watch`: its lookout, by a clock of our own, and then the real command."""

import io
import os
import signal
import time

import pytest
from PIL import Image

from rimscreen.commands.watching import lookout
from rimscreen.commands.watching.lookout import Lookout
from rimscreen.commands.watching.outbox import FileOutbox
from rimscreen.intake.patterns import Pattern
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.studies import Round
from rimscreen_models.limits import MAX_BYTES
from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus
from tests.service.sending import let_settle
from tests.service.servers import eventually


class Watched:
    def __init__(self, tmp_path, since=None):
        self.folder, self.now = tmp_path / "camera", 0
        self.folder.mkdir(exist_ok=True)
        self.outbox = FileOutbox(tmp_path / "outbox.sqlite")
        self.lookout = Lookout(self.folder, self.outbox, Pattern("{patient}_{eye}"), since)

    def write(self, name, data):
        """Each version has a time of its own, however coarse the disk's clock."""
        self.now += 1
        (self.folder / name).write_bytes(data)
        os.utime(self.folder / name, (time.time() + self.now,) * 2)

    def wait(self, seconds):
        self.lookout.look(self.now)
        self.now += seconds
        self.lookout.look(self.now)

    def sent_after(self, seconds):
        self.wait(seconds)
        files = []
        while found := self.outbox.first_after(0):
            self.outbox.remove(found[0])
            files.append((found[1].name, found[1].data))
        return files


@pytest.fixture
def watched(tmp_path, monkeypatch):
    monkeypatch.setattr(lookout, "SECONDS_OF_TAKING", 3600)
    return Watched(tmp_path)


def saved(kind, eye="L", **options):
    file = io.BytesIO()
    Image.open(io.BytesIO(fundus(eye))).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "DICOM"])
def test_a_file_goes_only_once_it_is_whole(watched, kind):
    # This JPEG's header holds a whole JPEG, as a camera's thumbnail is.
    data = dicom() if kind == "DICOM" else saved(kind, comment=b"\xff\xd8\xff\xda\xff\xd9")
    name = f"1_L.{'dcm' if kind == 'DICOM' else kind}"
    for length in (0, 2, 200, len(data) // 2, len(data) - 100):
        watched.write(name, data[:length])
        assert watched.sent_after(100) == [], length
    watched.write(name, data[: len(data) // 2].ljust(len(data), b"\0"))  # sized first, and then filled
    assert watched.sent_after(100 if kind in ("JPEG", "PNG") else 10) == []
    watched.write(name, data)
    assert watched.sent_after(15) == [(name, data)]


def test_nothing_goes_twice_and_a_name_may_be_used_again(watched, tmp_path):
    watched.write("1_L.jpg.tmp", fundus())
    assert watched.sent_after(100) == []
    (watched.folder / "1_L.jpg.tmp").rename(watched.folder / "1_L.jpg")
    assert watched.sent_after(0.5) == []
    assert watched.sent_after(0.5) == [("1_L.jpg", fundus())]

    watched = Watched(tmp_path)
    assert watched.sent_after(500) == []
    (watched.folder / "done").mkdir()
    (watched.folder / "1_L.jpg").rename(watched.folder / "done" / "1_L.jpg")
    watched.write("1_L.jpg", fundus())
    assert watched.sent_after(500) == []
    watched.write("2_L.jpg", fundus())  # the server holds it, for a person to say whose it is
    assert watched.sent_after(1) == [("2_L.jpg", fundus())]

    again = [fundus(number=1), fundus(number=2), saved("BMP", "R") + bytes(2000), saved("BMP") + bytes(2000)]
    for data in again:
        watched.write("1_L.jpg", data)
        watched.wait(2)
    (watched.folder / "1_L.jpg").unlink()
    assert [data for _, data in watched.sent_after(1)] == again


def test_what_cannot_be_taken_is_reported_and_what_is_no_picture_is_left(watched):
    for name, data in {"cut.jpg": fundus()[:5000], "log.xml": b"<a/>", "Thumbs.db": fundus()}.items():
        watched.write(name, data)
    with (watched.folder / "huge.tif").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    watched.write("IM0001", dicom())
    assert [name for name, _ in watched.sent_after(100)] == ["IM0001"]
    assert dict(watched.sent_after(20)) == {"cut.jpg": fundus()[:5000], "huge.tif": None}
    assert watched.sent_after(500) == []
    watched.write("cut.jpg", fundus())
    assert watched.sent_after(1) == [("cut.jpg", fundus())]


def test_old_files_fill_no_disk_and_keep_no_new_one_waiting(watched, tmp_path, monkeypatch):
    monkeypatch.setattr(lookout, "ROOM_FOR_OLD_FILES", 1)
    for number in range(3):
        watched.write(f"{number}_L.jpg", fundus(number=number))
        os.utime(watched.folder / f"{number}_L.jpg", (10**9 + number,) * 2)
    watched.wait(1)
    watched.write("9_L.jpg", fundus(number=9))
    assert [name for name, _ in watched.sent_after(1)] == ["2_L.jpg", "9_L.jpg"]
    later = Watched(tmp_path, since=10**9 + 1)
    assert [[name for name, _ in later.sent_after(1)] for _ in range(2)] == [["1_L.jpg"], []]


@embedded
def test_the_command_outlives_an_outage_and_a_kill(clinic, admin, installation, tmp_path):
    (folder := tmp_path / "camera").mkdir()
    command = ["watch", folder, "--pattern", "{patient}_{eye}", "--name", "Room 2"]
    web = installation.serve("web", "--processes", 1)
    installation.environment["RIMSCREEN_TOKEN"] = "wrong"
    assert "401" in installation.run(*command, check=False).stderr
    installation.environment["RIMSCREEN_TOKEN"] = clinic.user("uploader", "north").token
    watcher = installation.start(*command)

    def write(name, data):
        (tmp_path / "new").write_bytes(data)
        os.utime(tmp_path / "new", (time.mktime((2024, 3, 1, 12, 0, 0, 0, 0, -1)),) * 2)
        (tmp_path / "new").replace(folder / name)

    write("Quill_OD.jpg", fundus("R"))
    eventually(lambda: "Sent a file: accepted" in installation.log.read_text())
    outbox = FileOutbox(*clinic.programme.settings.data.glob("watch-*.sqlite"))
    eventually(lambda: not outbox.first_after(0))
    assert "Another `rimscreen watch`" in installation.run(*command, check=False).stderr
    assert admin.post("sources/1/test")["ok"]

    web.terminate()
    web.wait()
    for number in (1, 2):
        write("Quill_OS.jpg", fundus("L", number))
        eventually(lambda: outbox.bytes_waiting() == number * len(fundus("L")))  # noqa: B023
    (folder / "Quill_OS.jpg").unlink()
    watcher.send_signal(signal.SIGKILL)
    watcher.wait()
    write("manifest.csv", b"file,patient_id\nQuill_OD.jpg,Other")
    installation.start(*command)
    eventually(lambda: installation.log.read_text().count("Watching") == 2)
    installation.serve("web", "--processes", 1, port=installation.port)
    eventually(lambda: len(clinic.rows(Line)) == 4 and not outbox.first_after(0))

    assert [line.status for line in clinic.rows(Line)] == ["accepted"] * 3 + ["refused"]
    clinic.analyse()
    let_settle(clinic)
    (study,) = admin.get("studies")["studies"]
    assert (study["site"], study["patient"]["identifier"], study["visit_date"]) == (
        "north",
        "Quill",
        "2024-03-01",
    )
    assert len(clinic.rows(Round)[-1].placement_ids) == 3
    assert admin.get("sources/1")["name"] == "Room 2"
    assert "Quill" not in installation.log.read_text()
    assert b"Quill" not in outbox.path.read_bytes()
