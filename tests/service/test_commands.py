"""The `rimscreen` command, with real web and worker processes."""

import csv
import io
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import requests

from rimscreen.core.database import now
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from tests.needs import ROOT
from tests.service.clinic import embedded
from tests.service.photographs import fundus, zipped
from tests.service.servers import Installation, eventually, free_port


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def only_child(pid):
    return int(subprocess.check_output(["pgrep", "-P", str(pid)]))


def test_upload_gives_the_same_rows_as_score(installation, shared_data, tmp_path):
    others = tmp_path / "others"
    others.mkdir()
    for name, data in {"=1+1.txt": b"words", "фото 1.jpg": fundus(), "empty": b"", ".DS_Store": b"x"}.items():
        (others / name).write_bytes(data)
    paths = [shared_data / "camera", *(shared_data / "dicom").glob("*.dcm"), "others", "missing.jpg"]
    installation.act_as("admin")  # before the first `serve`
    installation.serve()

    uploaded = rows(installation.run("upload", *paths, "--wait").stdout)

    scored = rows(installation.run("score", *paths).stdout)
    assert uploaded[:-1] == scored[:-1]
    assert (uploaded[-1]["file"], uploaded[-1]["status"]) == ("missing.jpg", "refused")
    assert [row["status"] for row in uploaded[:19]] == ["scored"] * 19
    assert installation.get("reports/programme")["analyses"] == 22
    assert {study["state"] for study in installation.get("studies")["studies"]} == {"ready"}
    assert not any(word in installation.log.read_text() for word in ("Traceback", "фото", "origa"))


@embedded
def test_upload_takes_manifests_zips_and_patterns(installation, tmp_path):
    day = tmp_path / "day"
    day.mkdir()
    (day / "a.jpg").write_bytes(fundus("R"))
    (day / "more.zip").write_bytes(zipped({"b.jpg": fundus("L"), "c.jpg": fundus("L", 1), "Thumbs.db": b"x"}))
    manifest = "file;patient_id;eye;date\na.jpg;007;OD;{0}\nb.jpg;007;OS;{0}\nc.jpg;0;OS;{0}\nd.jpg;8;R;{0}"
    (day / "manifest.csv").write_text(manifest.format("01.02.2024"))
    installation.act_as("admin")
    installation.serve()
    assert "01.02.2024 could be day first" in installation.run("upload", "day", check=False).stderr

    (day / "manifest.csv").write_text(manifest.format("2024-02-01"))
    first, again = (installation.run("upload", "day", "--wait") for _ in range(2))

    assert [(row["file"], row["status"], row["eye_source"]) for row in rows(again.stdout)] == [
        ("day/a.jpg", "scored", "manifest"),
        ("day/more.zip/b.jpg", "scored", "manifest"),
        ("day/more.zip/c.jpg", "held", ""),
    ]
    assert "6 received: 2 accepted, 1 held, 3 skipped. Rows of the manifest with no file: 1." in first.stderr
    assert "6 received: 3 duplicate, 3 skipped." in again.stderr
    assert installation.get("reports/programme")["studies"] == 1
    preview = rows(installation.run("upload", "day", "--pattern", "{patient}", "--preview").stdout)
    assert [row["patient_id"] for row in preview] == ["a", "b", "c"]


def test_the_parts_run_one_by_one_and_an_uploader_sees_no_figures(installation, tmp_path):
    (tmp_path / "a.jpg").write_bytes(fundus())
    installation.run("migrate")
    installation.act_as("uploader")
    installation.serve("web", "--processes", 1)
    installation.start("worker", "--jobs", 1)

    installation.run("upload", "a.jpg", "--out", "results.csv")

    (row,) = rows((tmp_path / "results.csv").read_text())
    assert (row["status"], row["eye"], bool(row["quality"])) == ("scored", "L", True)
    assert row["vcdr"] == row["risk"] == row["suggestion"] == ""


def test_killing_serve_in_the_middle_of_a_batch_loses_nothing(installation, clinic, admin):
    admin.upload({f"{number}.jpg": fundus(number=number) for number in range(16)})
    first = installation.serve()
    eventually(lambda: clinic.rows(Analysis))

    first.kill()

    def port_is_free():
        with socket.create_server(("127.0.0.1", int(installation.url.rsplit(":", 1)[1]))):
            return True

    eventually(port_is_free)
    clinic.set(AnalysisJob, leased_until=now())  # rather than wait half a minute
    second = installation.serve()
    eventually(lambda: len(clinic.rows(AnalysisJob, state="done")) == 16)
    assert sorted(analysis.photograph_id for analysis in clinic.rows(Analysis)) == list(range(1, 17))

    second.terminate()
    assert second.wait() == 0
    with pytest.raises(requests.ConnectionError):
        requests.get(f"{installation.url}/healthz")


def test_work_goes_on_after_an_idle_pool_process_is_killed(installation, clinic, admin):
    worker = installation.start("worker", "--jobs", 1)
    admin.upload({"a.jpg": fundus("R")})
    eventually(lambda: clinic.rows(Analysis))

    os.kill(only_child(only_child(worker.pid)), signal.SIGKILL)
    admin.upload({"b.jpg": fundus("L")})

    assert eventually(lambda: clinic.rows(Analysis, photograph_id=2))


@embedded
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/x"),
        ("DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:PORT/x"),
        ("BROKER_URL", "redis://:hunter2@127.0.0.1:PORT"),
        ("S3_URL", "http://127.0.0.1:PORT"),
        ("S3_URL", "http://user:hunter2@127.0.0.1:PORT/bucket"),
        ("MODEL", "nowhere"),
        ("DEVICE", "abacus"),
    ],
)
def test_a_bad_setting_or_a_service_that_is_out_gives_one_line(installation, name, value):
    installation.environment[f"RIMSCREEN_{name}"] = value.replace("PORT", str(free_port()))
    done = installation.run("serve", "--port", 0, check=False)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, f"RIMSCREEN_{name}" in line, "hunter2" in line) == (1, True, False)


@embedded
def test_a_mistake_on_the_command_line_gives_one_line(installation, tmp_path):
    (tmp_path / "a.jpg").write_bytes(fundus())

    def complaint(*arguments):
        done = installation.run(*arguments, check=False)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr
        return done.stderr

    assert "The roles are" in complaint("user", "add", "ann", "--role", "boss")
    assert "no user ann" in complaint("token", "ann")
    assert "RIMSCREEN_TOKEN" in complaint("upload", "a.jpg")
    assert "not a CSV" in complaint("upload", "--out", "a.jpg", "a.jpg")
    installation.environment |= {"RIMSCREEN_TOKEN": "x", "RIMSCREEN_URL": f"http://127.0.0.1:{free_port()}"}
    assert "Cannot reach" in complaint("upload", "a.jpg")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in complaint("serve", "--port", taken.getsockname()[1])


def test_the_command_line_loads_nothing_heavy():
    loaded = subprocess.check_output([sys.executable, "-c", "import rimscreen.cli, sys; print(*sys.modules)"])
    assert not {b"celery", b"flask", b"numpy", b"sqlalchemy", b"torch"} & set(loaded.split())


def test_the_wheel_alone_can_score_and_serve(tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    with Installation({"data": tmp_path / "data"}, tmp_path) as installation:
        installation.environment["PYTHONPATH"] = os.fspath(site)  # ahead of the checkout
        sample = site / "rimscreen" / "intake" / "sample" / "retina.jpg"
        installation.serve()
        installation.act_as("admin")

        (uploaded,) = rows(installation.run("upload", sample, "--wait").stdout)

        assert [uploaded] == rows(installation.run("score", sample).stdout)
        assert uploaded["status"] == "scored"
        assert "Welcome" in requests.get(installation.first_run_link()).text
        assert requests.get(f"{installation.url}/static/base.css").ok
    assert {path.name for path in site.glob("rimscreen*/") if path.is_dir()} >= {
        "rimscreen",
        "rimscreen_migrations",
        "rimscreen_models",
        "rimscreen_workers",
    }
