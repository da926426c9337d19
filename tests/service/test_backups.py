import gzip
import json
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from argon2 import PasswordHasher
from typer.testing import CliRunner

from rimscreen.accounts.tables import User
from rimscreen.audit.tables import Event
from rimscreen.backups import rows
from rimscreen.backups.backup import back_up
from rimscreen.backups.folder import BackupFolder
from rimscreen.commands import backups
from rimscreen.core import schema
from rimscreen.core.keys import original_key
from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph
from rimscreen.tables import metadata
from rimscreen.trail.chain import seal
from rimscreen.trail.verification import faults
from tests.service.clinic import Clinic, Person, embedded
from tests.service.grading import Team, grade
from tests.service.photographs import dicom, fundus
from tests.service.servers import Installation
from tests.service.simulation import simulate

# Made at revision 0003, in format 1. Every later version must restore it, so never make it again.
OLD_BACKUP = Path(__file__).with_name("backup-0003.zip")
PASSWORD = "a long enough password"


class Place:
    """Somewhere to restore to."""

    def __init__(self, settings, analyser):
        self.settings, self.analyser = settings, analyser
        self.programme = Programme(Settings(**settings))

    def run(self, *arguments):
        environment = {f"RIMSCREEN_{name.upper()}": str(value) for name, value in self.settings.items()}
        result = CliRunner().invoke(backups.app, list(map(str, arguments)), env=environment)
        if result.exception and not isinstance(result.exception, Problem):
            raise result.exception
        return result.exit_code, result.output + str(result.exception or "")

    def restore(self, folder, *options):
        status, said = self.run("restore", folder, *options)
        assert status == 0, said
        self.programme.prepare()
        return Clinic(self.programme, self.analyser)

    def refusal(self, *arguments):
        status, said = self.run(*arguments)
        assert status == 1, said
        return said

    def tables(self):
        return sa.inspect(self.programme.database.engine).get_table_names()


@pytest.fixture
def new_place(request, tmp_path, analyser):
    places = []

    def make(stack):
        urls = request.getfixturevalue("services").new_installation() if stack == "scale" else {}
        places.append(Place({"data": tmp_path / f"data{len(places)}"} | urls, analyser))
        return places[-1]

    yield make
    for place in places:
        place.programme.database.engine.dispose()


@pytest.fixture
def place(new_place, stack):
    return new_place(stack)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backup"


def visit(person, patient, number=0):
    files = {f"{patient}_OD.jpg": fundus("R", number), f"{patient}_OS.jpg": fundus("L", number)}
    return person.upload(files, patient_id=patient, visit_date="2024-03-01")


def digest(data):
    return sha256(data).hexdigest()


def contents(programme):
    """Every row and object, but for the trail's, to which a backup and a restore add."""
    trail = {"events", "unsealed_events", "links", "mentions"}
    with programme.database.read() as db:
        tables = {
            name: db.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
            if name not in trail
        }
    keys = [key for key in programme.objects.keys("") if not key.startswith("audit/")]
    return tables, {key: programme.objects.get(key) for key in keys}


def assert_sound(clinic):
    assert list(faults(clinic.programme)) == []
    for photograph in clinic.rows(Photograph, erased=False):
        assert digest(clinic.programme.objects.get(original_key(photograph.sha256))) == photograph.sha256


def erase(clinic, admin, identifier):
    (patient,) = clinic.rows(Patient, identifier=identifier)
    admin.post(f"patients/{patient.id}/erase", patient_id=identifier)


@embedded
def test_a_clinic_grows_into_postgresql_and_minio_and_back(clinic, admin, new_place, tmp_path):
    team = Team(clinic)
    visit(admin, "007")
    admin.upload({"фото.dcm": dicom(PatientID="8", PatientName="Ünal^Zoë")})
    admin.upload(
        {"again.jpg": fundus("R")}, patient_id="9", visit_date="2024-03-01"
    )  # held: it is another patient's
    clinic.analyse()
    grade(team.first, "refer")
    with clinic.database.write() as db:
        db.get_one(User, admin.user.id).password_hash = PasswordHasher().hash(PASSWORD)
    head = seal(clinic.programme)

    for number, stack in enumerate(["scale", "embedded"], start=1):
        before, folder = contents(clinic.programme), tmp_path / f"backup{number}"
        back_up(clinic.programme, folder)
        clinic = new_place(stack).restore(folder)

        assert contents(clinic.programme) == before
        command.check(schema.alembic_config(clinic.database))
        assert "Log out" in clinic.visitor().submit("/login", name=admin.user.name, password=PASSWORD).text
        cookie, admin = admin.browser.get_cookie("rimscreen"), Person(clinic.app, admin.user, admin.token)
        admin.browser.set_cookie(cookie.key, cookie.value)
        assert admin.page("/studies/1")
        assert admin.browser.get("/photographs/3/view.jpg").status_code == 200

        visit(admin, f"new-{number}", number)
        clinic.analyse()
        second = Person(clinic.app, team.second.user, team.second.token)
        assert grade(second, "refer")
        assert len(clinic.rows(Photograph)) == 3 + 2 * number
        assert list(faults(clinic.programme, [head])) == []
        assert len(clinic.rows(Event, kind="backup_restored")) == number


def test_the_commands_work_while_serve_runs(installation, clinic, admin, new_place, folder):
    installation.serve()
    visit(admin, "007")
    assert "Backed up" in installation.run("backup", folder).stderr
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {0o600, 0o700}

    with Installation(new_place("embedded").settings, folder.parent) as other:
        other.run("restore", folder)
        other.run("audit", "verify")
        again = other.run("restore", folder, check=False)
    assert (again.returncode, len(again.stderr.splitlines())) == (1, 1)
    assert "not empty" in again.stderr


def test_a_whole_programme_comes_back_row_for_row(clinic, place, folder):
    simulate(clinic.database, studies=60)
    clinic.set(Photograph, erased=True)  # it has no objects
    with clinic.database.write() as db:
        db.get_one(Patient, 1).merged_into_id = 2  # a row that comes later
        db.execute(sa.text("CREATE TABLE an_operators_own (id integer)"))
    back_up(clinic.programme, folder)
    assert contents(place.restore(folder).programme) == contents(clinic.programme)


def test_a_backup_from_an_older_version_is_restored_and_migrated(place, folder):
    shutil.unpack_archive(OLD_BACKUP, folder)
    clinic = place.restore(folder)
    command.check(schema.alembic_config(clinic.database))
    assert clinic.user("admin", name="new").get("studies/1")["outcome"] == "refer"
    assert_sound(clinic)


def test_a_database_that_awaits_its_migration_can_be_backed_up(place, new_place, folder):
    database = place.programme.database
    with schema.changing(database) as connection:
        schema.upgrade(connection, "0003")
        users = sa.Table("users", sa.MetaData(), autoload_with=connection)
        connection.execute(
            users.insert().values(name="ann", role="admin", active=True, created_at=sa.func.now())
        )
    place.programme.objects.prepare()
    assert back_up(place.programme, folder).manifest.revision == "0003"
    assert [user.name for user in new_place("embedded").restore(folder).rows(User)] == ["ann"]


def test_it_is_consistent_under_uploads_grading_and_erasure(clinic, admin, new_place, folder):
    team, stop = Team(clinic), threading.Event()

    def work():
        for number in range(6):
            visit(admin, f"p{number}", number)
            clinic.analyse()
            grade(team.first)
            seal(clinic.programme)
            if number % 2:
                erase(clinic, admin, f"p{number - 1}")
        stop.set()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        copies = []
        while len(copies) < 4 and not working.done():
            assert not back_up(clinic.programme, folder).lost
            copies.append(shutil.copytree(folder, folder.with_name(f"copy{len(copies)}")))
            stop.wait(0.3)
        working.result()
    for copy in copies:
        assert_sound(new_place("embedded").restore(copy))


def test_work_between_the_snapshot_and_the_objects(clinic, admin, place, folder, monkeypatch):
    visit(admin, "leaves", 1)
    visit(admin, "stays", 2)
    dump = rows.dump
    # Writers are not shut out while the tables are read.
    meanwhile = [lambda: erase(clinic, admin, "leaves"), lambda: visit(admin, "late", 3)]

    def dump_while_people_work(connection, table, files):
        if table.name == "analyses":
            meanwhile.pop(0)()
            seal(clinic.programme)
        return dump(connection, table, files)

    monkeypatch.setattr(rows, "dump", dump_while_people_work)
    assert not back_up(clinic.programme, folder).lost

    restored = place.restore(folder)
    assert_sound(restored)
    assert [patient.identifier for patient in restored.rows(Patient)] == ["erased-1", "stays"]
    assert len(list(restored.programme.objects.keys("originals"))) == 2


def test_a_repeat_copies_what_is_new_and_drops_what_was_erased(clinic, admin, place, folder):
    visit(admin, "Quill", 1)
    visit(admin, "stays", 2)
    clinic.programme.objects.put("exports/1", BytesIO(b"Quill"))
    clinic.programme.objects.put("notes/1", BytesIO(b"first"))
    assert back_up(clinic.programme, folder).copied == 5
    clinic.programme.objects.put("notes/1", BytesIO(b"other"))
    visit(admin, "new", 3)
    erase(clinic, admin, "Quill")

    assert back_up(clinic.programme, folder).copied == 3

    for path in filter(Path.is_file, folder.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert data not in (fundus("R", 1), fundus("L", 1))
        assert b"Quill" not in data
    restored = place.restore(folder)
    assert_sound(restored)
    assert restored.programme.objects.get("notes/1") == b"other"


@embedded
def test_a_backup_that_stops_halfway_is_never_taken_for_whole(clinic, admin, place, folder, monkeypatch):
    def stopping():
        with monkeypatch.context() as patch, pytest.raises(Problem, match="No space"):
            patch.setattr(BackupFolder, "finish", lambda *_: Path("/dev/full").write_text("x"))
            back_up(clinic.programme, folder)

    visit(admin, "first", 1)
    stopping()
    assert "never finished" in place.refusal("restore", folder)
    assert clinic.rows(Event, kind="backup_made") == []
    assert back_up(clinic.programme, folder).copied == 0

    visit(admin, "second", 2)
    stopping()
    assert [patient.identifier for patient in place.restore(folder).rows(Patient)] == ["first"]


def test_damaged_and_missing_objects_are_named_and_nothing_is_restored(clinic, admin, place, folder):
    visit(admin, "007")
    back_up(clinic.programme, folder)
    right, left = digest(fundus("R")), digest(fundus("L"))
    BackupFolder(folder).path_of(right).write_bytes(fundus("R", 1))
    BackupFolder(folder).path_of(left).unlink()

    for options in (["--check"], []):
        said = place.refusal("restore", folder, *options)
        assert f"{original_key(right)} is damaged" in said
        assert f"{original_key(left)} is missing" in said
    assert (place.tables(), list(place.programme.objects.keys())) == ([], [])

    assert back_up(clinic.programme, folder, recheck=True).copied == 2
    assert_sound(place.restore(folder))


@embedded
def test_what_the_store_has_lost_is_kept_or_reported(clinic, admin, settings, place, folder):
    store, keys = clinic.programme.objects, [original_key(digest(fundus(eye, 2))) for eye in "RL"]
    visit(admin, "backed-up", 1)
    store.put("reports/1", BytesIO(b"issued"))
    back_up(clinic.programme, folder)
    store.delete("reports/1")
    visit(admin, "unlucky", 2)
    store.delete(original_key(digest(fundus("R", 1))))
    store.delete(keys[0])
    store.put(keys[1], BytesIO(b"spoilt"))

    said = Place(settings, None).refusal("backup", folder)

    assert sorted(line.split()[0] for line in said.splitlines() if "in the object store" in line) == sorted(
        keys
    )
    assert len(clinic.rows(Event, kind="backup_made")) == 1
    assert "--without-damaged" in place.refusal("restore", folder)
    restored = place.restore(folder, "--without-damaged")
    assert restored.programme.objects.get(original_key(digest(fundus("R", 1)))) == fundus("R", 1)
    assert restored.programme.objects.get("reports/1") == b"issued"
    assert len(restored.rows(Patient)) == 2


@embedded
def test_a_damaged_file_of_the_backup_is_named(clinic, admin, place, folder):
    manifest = back_up(clinic.programme, folder).manifest
    for name in ("users.jsonl.gz", "objects.jsonl"):
        path = folder / "snapshots" / manifest.snapshot / name
        whole = path.read_bytes()
        path.write_bytes(whole[:-1])
        assert f"{name} is damaged" in place.refusal("restore", folder)
        path.unlink()
        assert f"{name} is missing" in place.refusal("restore", folder)
        path.write_bytes(whole)
    fields = manifest.model_dump(mode="json")
    for text, said in [
        ("{", "backup.json is damaged"),
        (json.dumps(fields | {"snapshot": "../x"}), "backup.json is damaged"),
        (json.dumps(fields | {"rows": {"users": 1}}), "lacks the table"),
        (json.dumps({"format": 3}), "newer version"),
        (json.dumps(fields | {"revision": "9999"}), "newer version"),
    ]:
        (folder / "backup.json").write_text(text)
        assert said in place.refusal("restore", folder)
    assert "no backup" in place.refusal("restore", folder / "nowhere")
    assert place.tables() == []


def test_a_restore_that_fails_leaves_no_rows_and_can_be_run_again(clinic, admin, place, folder, monkeypatch):
    visit(admin, "007")
    back_up(clinic.programme, folder)
    place.programme.prepare()  # as if it had been started once
    seal(place.programme)
    load = rows.load

    def load_until_the_end(connection, table, files):
        load(connection, table, files)
        if table.name == "users":
            raise Unavailable("Cut off.")

    with monkeypatch.context() as patch:
        patch.setattr(rows, "load", load_until_the_end)
        assert "Cut off" in place.refusal("restore", folder)
    empty = Clinic(place.programme, None)
    assert empty.rows(User) == empty.rows(Photograph) == list(faults(place.programme)) == []
    assert_sound(place.restore(folder))


@pytest.mark.parametrize("stack", ["scale"])
def test_restore_leaves_other_schemas_alone(clinic, admin, place, folder):
    back_up(clinic.programme, folder)
    with place.programme.database.write() as db:
        db.connection().exec_driver_sql(
            "CREATE SCHEMA other; CREATE TABLE other.t (id integer);"
            "CREATE FUNCTION other.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
            "CREATE TRIGGER theirs BEFORE INSERT ON other.t EXECUTE FUNCTION other.f()"
        )
    with place.restore(folder).database.read() as db:
        assert db.scalar(sa.text("SELECT count(*) FROM pg_trigger WHERE tgname = 'theirs'")) == 1


def test_restore_refuses_a_place_that_holds_anything(clinic, admin, settings, place, folder):
    back_up(clinic.programme, folder)
    assert "installation is not empty" in Place(settings, None).refusal("restore", folder)
    place.programme.objects.prepare()
    place.programme.objects.put("other", BytesIO(b"x"))
    assert "store is not empty" in place.refusal("restore", folder)
    with place.programme.database.write() as db:
        db.execute(sa.text("CREATE TABLE payroll (id integer)"))
    assert "payroll" in place.refusal("restore", folder)


@embedded
def test_backup_never_replaces_what_is_not_its_own(clinic, admin, settings, place, folder, tmp_path):
    here = Place(settings, None)
    (tmp_path / "letter.txt").touch()
    assert "holds other files" in here.refusal("backup", tmp_path)
    assert "Cannot use" in here.refusal("backup", tmp_path / "letter.txt")
    assert "outside RIMSCREEN_DATA" in here.refusal("backup", settings["data"] / "backup")
    back_up(clinic.programme, folder)
    with BackupFolder(folder).reading():
        assert "Another backup or restore" in here.refusal("backup", folder)

    assert "is empty" in place.refusal("backup", folder)
    place.programme.prepare()
    Clinic(place.programme, None).user("admin")
    assert "work that this installation lacks" in place.refusal("backup", folder)
