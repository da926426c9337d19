"""The shipped recipe: the rounds, or a bundle in their place; then the wide network, and the polish."""

import filecmp
import shutil
from functools import partial
from pathlib import Path

import torch
from torch import nn

from rimscreen_models.bundle import Bundle
from rimscreen_models.training.lessons import effunet_lesson, locator_lesson
from rimscreen_models.training.loop import Course, fit, lesson_loss
from rimscreen_models.training.networks import Wide
from rimscreen_models.training.rounds import BATCH, Run, self_label, train_rounds
from rimscreen_models.training.specimens import Specimen, Urn
from rimscreen_models.training.weights import read_network, write_network
from rimscreen_models.training.wide import steady_loss, wide_loss

TRIAL_STEPS, WIDE_STEPS, STEADY_STEPS = 900, 3600, 1000
POLISHES = {"locator": (400, 3e-4), "effunet": (600, 1e-3)}  # steps, and the learning rate


def train_networks(specimens: list[Specimen], run: Run, start: Bundle | None = None) -> Path:
    """Train, or go on training. Returns the folder that holds the finished networks, and the trial."""
    if not any(one.by_expert for one in specimens):
        raise ValueError("Training needs a set with masks.")
    if unknown := set(run.left_out) - {one.example.set_name for one in specimens}:
        raise ValueError(f"There is no set called {min(unknown)} to leave out.")
    first = _copy_of(start, run.folder / "start") if start else train_rounds(specimens, run)
    labelled = self_label(specimens, first)
    (finished := run.folder / "finished").mkdir(exist_ok=True)
    trial = train_trial(labelled, run)
    write_network(trial, finished / "trial.onnx")
    write_network(train_wide(trial, labelled, run), finished / "wide.onnx")
    for name in POLISHES:
        write_network(polish(name, first, labelled, run), finished / f"{name}.onnx")
    return finished


def _copy_of(start: Bundle, folder: Path) -> Path:
    start.verify()
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("locator", "effunet"):
        source, copy = (place / f"{name}.onnx" for place in (start.folder, folder))
        if copy.exists() and not filecmp.cmp(source, copy, shallow=False):
            raise ValueError(f"{folder.parent} was started from another model. Use another --run.")
        shutil.copyfile(source, copy)
    return folder


def polish(name: str, start: Path, specimens: list[Specimen], run: Run) -> nn.Module:
    """Go on from that network in `start`, leaning on the experts' outlines, of the disc alone too."""
    network, (steps, rate) = read_network(start / f"{name}.onnx"), POLISHES[name]
    if name == "locator":
        lesson = partial(locator_lesson, Urn(specimens, 0.6))
    else:
        urn = Urn([run.blinded(one) for one in specimens if one.outlines], 0.2)
        lesson = partial(effunet_lesson, urn, own_outline_weight=0.2)
    course = Course(f"Polish, {name}", run.steps(steps), rate, run.seed)
    fit(network, lesson_loss(lesson, BATCH, run.machine), course, run.machine, run.folder / f"{name}.pt")
    return network


def train_trial(specimens: list[Specimen], run: Run) -> nn.Module:
    """The wide network's first course. It sees nothing of the left-out sets, so they can judge it."""
    torch.manual_seed(run.seed)
    network = Wide(run.pretrained)
    loss = wide_loss(list(map(run.blinded, specimens)), (), BATCH, run.machine)
    course = Course("Wide, trial", run.steps(TRIAL_STEPS), 2.5e-4, run.seed)
    fit(network, loss, course, run.machine, run.folder / "trial.pt")
    return network


def train_wide(network: nn.Module, specimens: list[Specimen], run: Run) -> nn.Module:
    """On every set, favouring those that were left out so far; then on pairs of pictures."""
    loss = wide_loss(specimens, run.left_out, BATCH, run.machine)
    course = Course("Wide, every set", run.steps(WIDE_STEPS), 2.5e-4, run.seed)
    fit(network, loss, course, run.machine, run.folder / "wide.pt")
    course = Course("Wide, steadied", run.steps(STEADY_STEPS), 1.2e-4, run.seed)
    loss = steady_loss(specimens, run.left_out, BATCH, run.machine)
    fit(network, loss, course, run.machine, run.folder / "steady.pt")
    return network
