"""A fault of the device, the model or the disk is shown for what it is, and no photograph is blamed."""

import hashlib
import io
import shutil
import subprocess

import pytest

from rimscreen.core.keys import original_key
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.web import current
from rimscreen_models.bundle import SHIPPED
from tests.needs import lacking
from tests.service.clinic import embedded
from tests.service.photographs import fundus
from tests.service.servers import PATIENCE, eventually


@pytest.fixture(autouse=True)
def patient_probes(monkeypatch):
    monkeypatch.setattr(current, "SECONDS_FOR_A_PROBE", PATIENCE)


def stalled(admin):
    return [worker["fault"] for worker in admin.get("workers")["workers"] if worker["stalled"]]


def out(clinic):
    answer = clinic.app.test_client().get("/readyz")
    return answer.status_code, {part for part, state in answer.json["parts"].items() if state != "ok"}


def blamed(clinic):
    return [job.id for job in clinic.rows(AnalysisJob) if job.suspect or job.attempts_alone or job.reason]


def test_a_poisoned_process_is_replaced(drill, installation, clinic, admin):
    drill.queue(6, "poison")
    installation.start("worker", "--jobs", 1)

    drill.check()
    assert (blamed(clinic), stalled(admin)) == ([], [])
    page = admin.page("/workers")
    assert "works again" in page and "sample photograph: CUDA error: an illegal" in page


@embedded
def test_a_worker_with_a_dead_card_claims_nothing_until_it_is_mended(drill, installation, clinic, admin):
    (drill.folder / "dead-card").touch()
    drill.queue(3)
    installation.start("worker", "--jobs", 1)

    eventually(lambda: installation.log.read_text().count("This process is unfit") >= 2)
    assert {(job.state, job.leased_until) for job in clinic.rows(AnalysisJob)} == {("waiting", None)}
    assert "cannot analyse" in admin.page("/workers")
    health = installation.run("health", "--worker", check=False)
    assert (health.returncode, "CUDA error" in health.stderr) == (1, True)

    (drill.folder / "dead-card").unlink()
    drill.check()
    assert (blamed(clinic), stalled(admin)) == ([], [])


@embedded
class TestDamagedModel:
    @pytest.fixture
    def settings(self, settings, tmp_path):
        return settings | {"model": shutil.copytree(SHIPPED, tmp_path / "model")}

    def test_it_is_named_and_work_resumes_once_it_is_put_back(self, drill, installation, clinic, settings):
        installation.start("worker", "--jobs", 1)
        eventually(lambda: drill.admin.get("workers")["workers"])
        assert out(clinic) == (200, set())
        weights = settings["model"] / "effunet.onnx"
        weights.write_bytes(weights.read_bytes()[::-1])
        drill.queue(2)

        assert "effunet.onnx is missing or damaged" in eventually(lambda: stalled(drill.admin))[0]
        assert out(clinic) == (503, {"model"})
        assert "effunet.onnx is missing or damaged" in drill.admin.page("/workers")

        shutil.copy(SHIPPED / weights.name, weights)
        drill.check()
        assert (out(clinic), blamed(clinic)) == ((200, set()), [])


@embedded
def test_a_read_only_folder_is_not_ready_and_says_why(clinic, admin, settings):
    folder = settings["data"]
    if subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=False).returncode:
        lacking("Only root can mount a folder read-only")
    try:
        clinic.database.engine.dispose()
        status, parts = out(clinic)
        assert (status, parts - {"broker"}) == (503, {"database", "objects"})
        assert "is read-only (RIMSCREEN_DATA)" in admin.page("/workers")
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
    assert out(clinic) == (200, set())


def test_an_original_with_other_bytes_is_neither_shown_nor_scored_until_it_is_sent_again(clinic, admin):
    batch_id = admin.upload({"a.jpg": fundus("R")})
    key = original_key(hashlib.sha256(fundus("R")).hexdigest())
    clinic.programme.objects.put(key, io.BytesIO(fundus("L")))

    clinic.analyse()
    assert clinic.rows(Analysis) == []
    assert "not the one that was uploaded" in admin.receipt(batch_id)["a.jpg"]["photograph"]["reason"]
    for size in ("full", "view", "thumbnail"):
        assert admin.browser.get(f"/photographs/1/{size}.jpg").status_code == 404

    admin.upload({"a.jpg": fundus("R")})
    admin.post("jobs/retry")
    clinic.analyse()
    assert [analysis.eye for analysis in clinic.rows(Analysis)] == ["R"]
    assert admin.browser.get("/photographs/1/full.jpg").status_code == 200
