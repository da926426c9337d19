"""The worker's batches, at a GPU's sizes too. PyTorch runs on the CPU here."""

import io

import pytest
from PIL import Image

from rimscreen.intake.sample import SAMPLE
from rimscreen.pathway import analyses
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.backends import networks_in, torch_network
from rimscreen_models.pictures import decode
from rimscreen_workers import analyse
from rimscreen_workers.analyse import SIZES, Sizes, Worker
from rimscreen_workers.pictures import MOST_BYTES_AS_ITS_OWN_VIEW
from tests.service.clinic import embedded
from tests.service.photographs import blank, dicom, fundus
from tests.service.servers import eventually


def statuses(admin, batch_id):
    return [line["photograph"]["status"] for line in admin.receipt(batch_id).values()]


@embedded
def test_a_gpus_batch_gives_each_photograph_its_own_result(clinic, admin):
    analyser, batches = Analyser(clinic.programme.bundle), []
    networks = networks_in(analyser.bundle.folder, lambda path: torch_network(path, "cpu"))
    analyser.networks = networks._replace(
        locator=lambda views: batches.append(len(views)) or networks.locator(views)
    )
    files = {"a": fundus("R"), "b": b"words", "c": blank(), "d": SAMPLE.read_bytes(), "e": fundus("L")}
    batch_id = admin.upload(files)

    Worker(clinic.programme, analyser, SIZES["cuda"]).work()

    assert batches == [4]
    assert statuses(admin, batch_id) == ["scored", "refused", "ungradable", "scored", "scored"]
    for analysis, name in zip(clinic.rows(Analysis, status="scored"), "ade", strict=True):
        alone = clinic.analyser.read(decode(files[name]))
        profile = assess(analyser.bundle.fitted, alone, alone.disc.seen_eye).profile
        assert (analysis.eye, analysis.reading["width"]) == (profile.eye, alone.width)
        assert analysis.vcdr == pytest.approx(profile.vcdr, abs=0.002)


@pytest.mark.parametrize("step", ["networks", "commit"])
def test_one_bad_file_does_not_take_its_batch_down(clinic, admin, monkeypatch, step):
    def failing(real, widths):
        def call(*arguments):
            assert 700 not in widths(*arguments)
            return real(*arguments)

        return call

    if step == "networks":
        read_all = failing(clinic.analyser.read_all, lambda pictures: [one.width for one in pictures])
        monkeypatch.setattr(clinic.analyser, "read_all", read_all)
    else:
        monkeypatch.setattr(analyses, "assess", failing(assess, lambda _, reading, *__: [reading.width]))
    batch_id = admin.upload({"a": SAMPLE.read_bytes(), "b": fundus(), "c": blank()})

    Worker(clinic.programme, clinic.analyser, SIZES["cuda"]).work()
    clinic.analyse()

    assert statuses(admin, batch_id) == ["scored", "failed", "ungradable"]
    assert [(job.suspect, job.attempts_alone) for job in clinic.rows(AnalysisJob)] == [
        (False, 0),
        (True, 3),
        (False, 0),
    ]


@embedded
def test_the_next_photographs_are_fetched_while_the_networks_run(clinic, admin, monkeypatch):
    admin.upload({f"{number}.jpg": blank() + b"%d" % number for number in range(6)})
    read_all, fetched = clinic.analyser.read_all, []

    def thumbnails():
        return len(list(clinic.programme.objects.keys("pictures")))

    def once_the_next_are_there(pictures):
        eventually(lambda: thumbnails() >= 4)
        fetched.append(thumbnails())
        return read_all(pictures)

    monkeypatch.setattr(clinic.analyser, "read_all", once_the_next_are_there)
    Worker(clinic.programme, clinic.analyser, Sizes(claim=6, network=2, threads=2)).work()
    assert (fetched[0], len(clinic.rows(Analysis))) == (4, 6)


@embedded
def test_slow_files_are_committed_before_they_look_like_a_hang(clinic, admin, monkeypatch):
    admin.upload({f"{number}.jpg": blank() + b"%d" % number for number in range(3)})
    monkeypatch.setattr(analyse, "SECONDS_PER_CLAIM", 0)
    clinic.analyse()
    assert len({job.token for job in clinic.rows(AnalysisJob, state="done", suspect=False)}) == 3


@embedded
def test_a_picture_is_stored_only_where_the_original_cannot_stand_in(clinic, admin):
    files = {"plain": fundus(), "heavy": fundus() + bytes(MOST_BYTES_AS_ITS_OWN_VIEW), "dicom": dicom()}
    admin.upload(files)
    clinic.analyse()

    stored = [key.rsplit("-", 1)[1] for key in clinic.programme.objects.keys("pictures")]
    assert sorted(stored) == ["full.jpg", *["thumbnail.jpg"] * 3, *["view.jpg"] * 2]
    for number in (1, 2, 3):
        for size, side in {"full": 700, "view": 700, "thumbnail": 160}.items():
            served = admin.browser.get(f"/photographs/{number}/{size}.jpg").data
            assert Image.open(io.BytesIO(served)).size == (side, side)


@embedded
@pytest.mark.parametrize("command", [["serve", "--port", 0], ["worker"]])
def test_cuda_without_a_card_is_an_error(installation, command):
    installation.environment |= {"RIMSCREEN_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    done = installation.run(*command, check=False)
    assert (done.returncode, done.stderr) == (
        1,
        "CUDA was asked for, but PyTorch finds no CUDA device here.\n",
    )
