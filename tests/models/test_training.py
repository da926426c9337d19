import copy
import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from rimscreen_models.assessment import assess
from rimscreen_models.backends import networks_in, onnx_network, torch_network
from rimscreen_models.bundle import Bundle
from rimscreen_models.commands import app
from rimscreen_models.inspection import inspect
from rimscreen_models.pictures import decode
from rimscreen_models.sets import read_sets
from rimscreen_models.training import fitting, loop, paper, rounds, specimens, stages, wide
from rimscreen_models.training.lessons import effunet_lesson
from rimscreen_models.training.loop import Course, Machine
from rimscreen_models.training.networks import Wide
from rimscreen_models.training.weights import write_network
from rimscreen_models.views import WIDE_SIZE, View

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def small_set(shared_data, tmp_path_factory):
    """Some of ORIGA's training pictures at half size, with a test row whose file would fail if read."""
    folder = tmp_path_factory.mktemp("sets") / "small"
    with (shared_data / "origa" / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    rows = [row for glaucoma in "01" for row in [row for row in rows if row["glaucoma"] == glaucoma][:12]]
    for kind, suffix, method in (
        ("images", ".jpg", cv2.INTER_AREA),
        ("masks", ".png", cv2.INTER_NEAREST_EXACT),
    ):
        (folder / kind).mkdir(parents=True)
        for name in (row["file"].replace(".jpg", suffix) for row in rows):
            whole = cv2.imread(str(shared_data / "origa" / kind / name), cv2.IMREAD_UNCHANGED)
            cv2.imwrite(str(folder / kind / name), cv2.resize(whole, (640, 426), interpolation=method))
    lines = [f"{row['file']},train,{row['eye']},{row['glaucoma']}" for row in rows]
    (folder / "labels.csv").write_text("\n".join(["file,split,eye,glaucoma", *lines, "secret.jpg,test,R,1"]))
    return folder


@pytest.fixture(scope="module")
def loaded(small_set):
    return [specimens.load(example) for example in read_sets([small_set]) if example.split != "test"]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_validation_is_cut_from_train_by_patient(tmp_path):
    rows = [f"{row}.jpg,{'test' if row >= 200 else 'train'},p{row % 50},{row % 2}" for row in range(220)]
    (tmp_path / "labels.csv").write_text("\n".join(["File,Split,Patient,Glaucoma", *rows, ",,,"]))
    examples = read_sets([tmp_path])
    train, aside = (
        {one.annotation.patient for one in examples if one.split == split}
        for split in ("train", "validation")
    )
    assert (len(train), len(aside), train & aside) == (42, 8, set())
    assert [one.annotation.file for one in examples if one.split == "test"] == [
        f"{row}.jpg" for row in range(200, 220)
    ]


def test_a_bad_label_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text("file,glaucoma\na.jpg,1\nb.jpg,perhaps\n")
    assert "line 3, glaucoma" in command("evaluate", tmp_path).stderr


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 5)

    def train(checkpoint, stop_at=None, steps=40):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
        calls = iter(range(steps))

        def loss(network, rng):
            if next(calls) == stop_at:
                raise InterruptedError
            inputs = torch.from_numpy(rng.random((16, 3), np.float32))
            return (network(inputs)[:, 0] - inputs.sum(1)).square().mean()

        losses = loop.fit(network, loss, Course("Toy", steps, 0.05, 3), Machine(), tmp_path / checkpoint)
        return losses, network[0].weight.tolist()

    with pytest.raises(InterruptedError):
        train("broken.pt", stop_at=17)
    losses, weights = train("broken.pt")
    assert (losses, weights) == train("whole.pt")
    assert losses[-1] < losses[0] / 3
    with pytest.raises(ValueError, match="other options"):
        train("whole.pt", steps=50)


def test_the_rounds_run_from_pictures_to_networks(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "ROUNDS", rounds.ROUNDS[:2])
    monkeypatch.setattr(rounds, "BATCH", 4)
    folder = rounds.train_rounds(loaded, rounds.Run(tmp_path, Machine(), length=0.001, pretrained=False))
    losses = torch.load(tmp_path / "round-2" / "effunet.pt")["losses"]
    assert len(losses) == 2
    assert np.isfinite(losses).all()
    assert b"site-packages" not in (folder / "effunet.onnx").read_bytes()


def elsewhere(specimen, name):
    return replace(
        specimen, example=replace(specimen.example, folder=specimen.example.folder.with_name(name))
    )


def test_the_trial_learns_no_diagnosis_of_a_left_out_set(loaded, tmp_path, monkeypatch):
    class Small(torch.nn.Module):
        def __init__(self, pretrained):
            super().__init__()
            self.head = torch.nn.Linear(3, 3)

        def forward(self, views):
            return None, self.head(views.mean((1, 2)) / 255)

    monkeypatch.setattr(stages, "Wide", Small)
    run = rounds.Run(tmp_path, Machine(), length=0.005, pretrained=False, left_out=("other",))
    alone = stages.train_trial(loaded, run)
    (tmp_path / "trial.pt").unlink()
    beside = stages.train_trial(loaded + [elsewhere(one, "other") for one in loaded], run)
    assert torch.equal(alone.head.weight, beside.head.weight)


def test_framing_tells_the_wide_network_nothing(loaded):
    healthy, case = loaded[0], loaded[-1]
    tight = {True: 80, False: 20}  # of each hundred, by diagnosis
    drawn = [
        replace(
            case if ill else healthy,
            outlines=healthy.outlines,
            field=View(0, 0, 200 if row < tight[ill] else 400),
        )
        for ill in (True, False)
        for row in range(100)
    ]
    chances = wide.chances_of(drawn, ())
    among_cases, among_healthy = (
        chances[at : at + tight[ill]].sum() / chances[at : at + 100].sum()
        for at, ill in ((0, True), (100, False))
    )
    assert among_cases == pytest.approx(among_healthy, abs=0.06)


def test_a_disc_drawn_alone_teaches_no_cup(small_set, tmp_path):
    folder = shutil.copytree(small_set, tmp_path / "set")
    for mask in (folder / "masks").rename(folder / "discs").iterdir():
        cv2.imwrite(str(mask), cv2.imread(str(mask), 0).clip(0, 1))
    urn = specimens.Urn([specimens.load(read_sets([folder])[0])], 0)
    lesson = effunet_lesson(urn, np.random.default_rng(0), own_outline_weight=0, decoys=0)
    assert lesson.maps[0].any()
    assert lesson.map_weights == (1, 0)
    done = command("evaluate", folder, "--split", "validation", "--no-ablations", "--out", tmp_path)
    assert ("disc_dice" in done.stdout, "cup_dice" in done.stdout, "vcdr_error" in done.stdout) == (
        True,
        False,
        False,
    )


@pytest.fixture(scope="module")
def untrained_wide():
    torch.manual_seed(0)
    network = Wide().eval()
    torch.nn.init.normal_(network.head.weight, std=0.05)
    for block in network.encoder.blocks:  # as made, these would silence every block
        block.ls1.gamma.data[:] = block.ls2.gamma.data[:] = 0.5
    return network


@pytest.fixture(scope="module")
def wide_file(untrained_wide, tmp_path_factory):
    write_network(untrained_wide, path := tmp_path_factory.mktemp("wide") / "wide.onnx")
    return path


def test_the_wide_network_survives_int8_in_both_back_ends(untrained_wide, wide_file, retina):
    views = np.stack([View(x, 700, 400).cut(retina, WIDE_SIZE) for x in (300, 700)])
    wanted = untrained_wide(torch.from_numpy(views).float())[0].detach().numpy()
    for network in (onnx_network(wide_file), torch_network(wide_file, "cpu")):
        assert np.abs(network(views)[0] - wanted).mean() < 0.2 * np.abs(wanted[0] - wanted[1]).mean()
    assert wide_file.stat().st_size < 23e6


def test_a_bundle_is_fitted_round_trained_networks(loaded, bundle, wide_file, tmp_path):
    bundle.copy_files(trained := tmp_path / "networks")
    shutil.copyfile(wide_file, trained / "wide.onnx")
    shutil.copyfile(wide_file, trained / "trial.onnx")
    both = loaded + [elsewhere(one, "other") for one in loaded[::2]]
    fitted = fitting.fit_bundle(both, trained, tmp_path, "trial", "corner", ["other"])
    fitted.verify()
    assert fitted.version.startswith("trial-")
    assert fitted.fitted.risk.threshold == fitted.fitted.risk.thresholds["corner"]
    assert np.mean(fitted.glaucoma.mean) > np.mean(fitted.healthy.mean)


def test_the_paper_recipe_learns_with_another_encoder(loaded, tmp_path):
    run = rounds.Run(tmp_path, Machine(), length=0.05, pretrained=False)
    found = paper.train_paper(loaded, run, "resnet18", size=64)
    assert found["last_loss"] < 0.8 * found["first_loss"]


def test_pytorch_agrees_with_onnx_runtime(analyser, bundle, retina):
    networks = networks_in(bundle.folder, lambda path: torch_network(path, "cpu"))
    pictures = [retina, np.zeros((50, 50, 3), np.uint8), retina[::2, ::-2].copy()]
    for pixels, batched in zip(pictures, inspect(networks, pictures), strict=True):
        (alone,) = inspect(analyser.networks, [pixels])
        assert batched.quality == pytest.approx(alone.quality, abs=0.01)
        if alone.look:
            assert np.array(batched.look.outlines.cup) == pytest.approx(
                np.array(alone.look.outlines.cup), abs=0.1
            )


def test_half_precision_keeps_vcdr_within_a_hundredth(analyser, bundle, shared_data):
    halved = copy.copy(analyser)
    halved.networks = networks_in(bundle.folder, lambda path: torch_network(path, "cpu", half=True))
    exact = copy.copy(analyser)  # without int8's rounding, which is larger than half precision's
    exact.networks = analyser.networks._replace(wide=torch_network(bundle.folder / "wide.onnx", "cpu"))
    pictures = [decode(path.read_bytes()) for path in sorted((shared_data / "camera").iterdir())[::6]]
    for picture, reading in zip(pictures, halved.read_all(pictures), strict=True):
        half, full = (assess(bundle.fitted, one, "R") for one in (reading, exact.read(picture)))
        assert half.profile.vcdr == pytest.approx(full.profile.vcdr, abs=0.01)
        assert half.likelihood_ratio == pytest.approx(full.likelihood_ratio, rel=0.1)


def test_evaluate_writes_figures_and_a_page(small_set, tmp_path):
    folder = shutil.copytree(small_set, tmp_path / "<b>set")
    done = command("evaluate", folder, "--split", "validation", "--out", tmp_path)
    assert done.exit_code == 0, done.stderr
    found = json.loads((tmp_path / "evaluation.json").read_text())["sets"]["<b>set"]
    dice = found["figures"]["disc_dice"]
    assert 0.9 < dice["low"] <= dice["value"] <= dice["high"] < 1
    assert len(found["spagen_ablation"]) == 7
    assert found["ssgl_ablation"]["no_group"]["vcdr_error"]["value"] < 0.2
    page = (tmp_path / "evaluation.html").read_text()
    assert "<b>set" not in page
    assert all(title in page for title in ("ROC", "Bland–Altman, RDS", "Calibration", "Worst outlines"))


def redrawn(small_set, tmp_path, splits):
    """The set as drawn by graders who make the cup much smaller."""
    folder = shutil.copytree(small_set, tmp_path / "set")
    for example in read_sets([folder], 0.25):
        if example.split in splits:
            mask = cv2.imread(str(example.mask_path), 0)
            cup = cv2.erode(
                (mask == 2).astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
            )
            cv2.imwrite(str(example.mask_path), (mask > 0) + cup)
    return folder


def test_recalibration_learns_another_way_of_drawing_and_leaves_spagen(small_set, bundle, tmp_path):
    folder = redrawn(small_set, tmp_path, ("train", "validation"))
    done = command(
        "recalibrate", folder, "--out", tmp_path / "new", "--steps", 14, "--refit-threshold", "corner"
    )
    assert done.exit_code == 0, done.stderr
    before, after = (float(line.split()[2]) for line in done.stdout.splitlines()[1:3])
    assert after > before + 0.03
    new = Bundle.load(tmp_path / "new")
    new.verify()
    assert new.fitted.spagen == bundle.fitted.spagen
    assert new.fitted.risk.threshold != bundle.fitted.risk.threshold
    assert "already holds a model" in command("recalibrate", folder, "--out", tmp_path / "new").stderr


def test_a_worse_recalibration_is_refused(small_set, tmp_path):
    done = command(
        "recalibrate", redrawn(small_set, tmp_path, ["train"]), "--out", tmp_path / "new", "--steps", 14
    )
    assert (done.exit_code, "worse" in done.stderr, (tmp_path / "new").exists()) == (1, True, False)


def test_steadying_costs_a_network_that_scores_one_eye_in_two_ways(loaded):
    def loss_of(second_half):
        def network(views):
            logits = torch.zeros(len(views), 3)
            logits[len(views) // 2 :] = second_half
            return None, logits

        return float(wide.steady_loss(loaded, (), 8, Machine())(network, np.random.default_rng(0)))

    # Both signs, so that it does not matter which diagnoses were drawn.
    mean_of_both = (loss_of(2) + loss_of(-2)) / 2
    assert mean_of_both - loss_of(0) > 1.5 * wide.STEADINESS
