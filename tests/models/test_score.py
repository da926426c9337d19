import csv
import io
import multiprocessing
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from rimscreen_models.batch import score_files
from rimscreen_models.bundle import Bundle
from rimscreen_models.commands import app
from rimscreen_models.names import eye_from_name, is_clutter
from rimscreen_models.table import COLUMNS


@pytest.fixture
def photo(retina, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(retina).reduce(2).save(tmp_path / "photo.png", compress_level=1)
    return tmp_path / "photo.png"


def run(*arguments):
    return CliRunner().invoke(app, ["score", *map(str, arguments)])


def test_every_file_gets_its_own_row_and_mask(photo, tmp_path, bundle):
    for name in ("in/a.1.png", "in/a.2.png", "in/x/фото 左.png", "in/y/фото 左.png", "=1+1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, name)
    (tmp_path / "in" / "a.0.jpg").write_text("a note")
    (tmp_path / "in" / "Thumbs.db").write_text("clutter")

    done = run("in", "=1+1.png", "gone.jpg", "--masks", "masks", "--jobs", 2)

    assert done.stderr.strip() == "2 refused, 5 scored, 1 skipped as system files"
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert list(rows[0]) == COLUMNS
    assert [row["file"] for row in rows] == [
        *("in/a.0.jpg", "in/a.1.png", "in/a.2.png", "in/x/фото 左.png", "in/y/фото 左.png"),
        *("'=1+1.png", "gone.jpg"),
    ]
    assert "not a readable" in rows[0]["reason"]
    assert "no such file" in rows[-1]["reason"]
    assert rows[0]["risk"] == rows[0]["suggestion"] == rows[0]["cdr_090"] == ""
    assert len({row["mask"] for row in rows[1:-1]}) == 5
    mask = np.asarray(Image.open(rows[1]["mask"]))
    assert (mask.shape, rows[1]["model"]) == ((706, 706), bundle.version)
    assert (mask == 2).sum() / (mask > 0).sum() == pytest.approx(float(rows[1]["cdar"]), abs=0.01)


def test_no_output_overwrites_a_photograph(photo):
    before = photo.read_bytes()
    assert "photo-2.png" in run(photo, "--masks", ".").stdout
    assert "will not be replaced" in run("photo-2.png", "--out", photo).stderr
    assert photo.read_bytes() == before


def test_a_killed_process_loses_no_row(photo):
    results = score_files([photo] * 7, jobs=1)
    first = next(results)
    for child in multiprocessing.active_children():
        child.kill()
    assert list(results) == [first] * 6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "."], "not a model bundle"),
        (["--device", "tpu"], "cpu or cuda"),
        (["--device", "cuda"], "no CUDA device"),
        (["--prevalence", "4"], "0.04"),
    ],
)
def test_a_bad_option_is_one_line_and_keeps_the_last_results(photo, options, cause, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (out := photo.with_name("results.csv")).write_text("earlier")
    done = run(photo, "--out", out, *options)
    assert (done.exit_code, len(done.stderr.splitlines()), out.read_text()) == (1, 1, "earlier")
    assert cause in done.stderr


def test_a_changed_bundle_has_another_version_and_a_damaged_one_is_refused(bundle, tmp_path):
    copy = shutil.copytree(bundle.folder, tmp_path / "copy")
    assert Bundle.load(copy).version == bundle.version
    manifest = copy / "bundle.json"
    manifest.write_text(manifest.read_text().replace('"rule": "sensitivity"', '"rule": "corner"'))
    assert Bundle.load(copy).version != bundle.version
    (copy / "effunet.onnx").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="damaged"):
        Bundle.load(copy).verify()


def test_the_shipped_bundle_is_small(bundle):
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) < 64_000_000


def test_scoring_on_a_cpu_does_not_import_torch(photo):
    program = (
        "import sys; from rimscreen_models.scorer import Scorer;"
        "print(Scorer().score('photo.png').status, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "scored False\n"


@pytest.mark.parametrize(
    ("eye", "names"),
    [
        (
            "R",
            ["RET002OD.jpg", "x-R.jpg", "7 Right Eye.png", "a_r_2.jpeg", "12_RE", "left/1_od.dcm", "p.right"],
        ),
        ("L", ["123_left.jpg", "x_OS.png", "LeftEye.tif", "Smith_R_left.jpg", "a.L.jp2", "x_L (1).jpg"]),
        (
            None,
            [
                "photos.jpg",
                "blood.jpg",
                "Wright.jpg",
                "OD_OS.jpg",
                "J L Smith.jpg",
                "right\\1.jpg",
                "1234567L.jpg",
            ],
        ),
    ],
)
def test_the_eye_in_a_name(eye, names):
    assert {name: eye_from_name(name) for name in names} == dict.fromkeys(names, eye)


def test_clutter():
    assert all(map(is_clutter, [".DS_Store", "a\\Thumbs.db", "__MACOSX/a/b.jpg", "a/._b.jpg"]))
    assert not any(map(is_clutter, ["thumbs.jpg", "_a.jpg", "a/.b.jpg"]))
