"""The first stage. Each round's networks label the pictures that experts did not, for the next."""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from pydantic import TypeAdapter

from rimscreen_models.analyser import seen_eye
from rimscreen_models.backends import Networks, load_networks
from rimscreen_models.gate import reason_ungradable, vessel_depth
from rimscreen_models.inspection import inspect
from rimscreen_models.progress import counting
from rimscreen_models.results import Eye, Outlines
from rimscreen_models.training.lessons import effunet_lesson, locator_lesson
from rimscreen_models.training.loop import Course, Machine, fit, lesson_loss
from rimscreen_models.training.networks import NETWORKS
from rimscreen_models.training.specimens import Specimen, Urn
from rimscreen_models.training.weights import write_network

BATCH = 16
MOST_DOUBT = 0.14
OWN_LABELS = TypeAdapter(dict[str, tuple[Outlines | None, Eye | None]])


@dataclass(frozen=True)
class Round:
    steps: dict[str, int]
    rate: float
    unoutlined_share: float  # how often a picture with no expert outline is drawn
    own_outline_weight: float


ROUNDS = (
    Round({"locator": 700, "effunet": 600}, 4e-3, 0.15, 0.0),
    Round({"locator": 1500, "effunet": 2000}, 3e-3, 0.45, 0.0),
    Round({"locator": 2000, "effunet": 5500}, 2.5e-3, 0.45, 0.3),
)


@dataclass(frozen=True)
class Run:
    folder: Path
    machine: Machine
    seed: int = 0
    length: float = 1.0  # scales every round's steps
    pretrained: bool = True
    left_out: tuple[str, ...] = ()  # the sets that stand in for unseen cameras

    def steps(self, in_full: int) -> int:
        return max(round(in_full * self.length), 1)

    def blinded(self, specimen: Specimen) -> Specimen:
        """The specimen, without its diagnosis if its set is left out."""
        example = specimen.example
        if example.set_name not in self.left_out:
            return specimen
        annotation = example.annotation.model_copy(update={"glaucoma": None})
        return replace(specimen, example=replace(example, annotation=annotation))

    def round_folder(self, number: int) -> Path:
        folder = self.folder / f"round-{number + 1}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def train_rounds(specimens: list[Specimen], run: Run) -> Path:
    """Train, or go on training, and return the folder that holds the locator and EffUnet."""
    for number in range(len(ROUNDS)):
        labelled = self_label(specimens, run.round_folder(number - 1)) if number else specimens
        for name in ROUNDS[number].steps:
            train_network(name, number, labelled, run)
    return merge_last_rounds(run)


def merge_last_rounds(run: Run) -> Path:
    """EffUnet's weights, averaged over the last two rounds, beat either round's on validation."""
    earlier, last = (run.round_folder(len(ROUNDS) - back) for back in (2, 1))
    old, new = (
        torch.load(folder / "effunet.pt", map_location="cpu")["average"] for folder in (earlier, last)
    )
    network = NETWORKS["effunet"]()
    network.load_state_dict({name: (old[name] + new[name]) / 2 for name in new})
    (merged := run.folder / "merged").mkdir(exist_ok=True)
    write_network(network, merged / "effunet.onnx")
    shutil.copyfile(last / "locator.onnx", merged / "locator.onnx")
    return merged


def train_network(name: str, number: int, specimens: list[Specimen], run: Run) -> None:
    plan, folder = ROUNDS[number], run.round_folder(number)
    torch.manual_seed(run.seed)
    network = NETWORKS[name](pretrained=run.pretrained and not number)
    if number:
        network.load_state_dict(torch.load(run.round_folder(number - 1) / f"{name}.pt")["average"])
    if name == "locator":
        lesson = partial(locator_lesson, Urn(specimens, 2 * plan.unoutlined_share))
    else:
        urn = Urn([run.blinded(one) for one in specimens if one.outlines], plan.unoutlined_share)
        lesson = partial(effunet_lesson, urn, own_outline_weight=plan.own_outline_weight)
    course = Course(f"Round {number + 1}, {name}", run.steps(plan.steps[name]), plan.rate, run.seed)
    fit(network, lesson_loss(lesson, BATCH, run.machine), course, run.machine, folder / f"{name}.pt")
    write_network(network, folder / f"{name}.onnx")


def self_label(specimens: list[Specimen], folder: Path) -> list[Specimen]:
    """Fill in outlines and eyes wherever the networks in `folder` are sure of them."""
    store = folder / "own-labels.json"
    if not store.exists():
        networks = load_networks(folder)
        found = {one.key: _own_label(networks, one) for one in counting(specimens, "Labelling")}
        store.with_suffix(".part").write_bytes(OWN_LABELS.dump_json(found))
        store.with_suffix(".part").replace(store)
    found = OWN_LABELS.validate_json(store.read_bytes())
    if found.keys() != {one.key for one in specimens}:
        raise ValueError(f"{folder} was made from other pictures. Use another --run.")
    return [
        replace(one, outlines=one.outlines or outlines, eye=eye)
        for one in specimens
        for outlines, eye in [found[one.key]]
    ]


def _own_label(networks: Networks, specimen: Specimen) -> tuple[Outlines | None, Eye | None]:
    if specimen.by_expert and specimen.eye:
        return None, specimen.eye
    (inspection,) = inspect(networks, [specimen.pixels])
    look = inspection.look
    if (
        look is None
        or look.doubt > MOST_DOUBT
        or vessel_depth(look.crop) < 3.5
        or reason_ungradable(inspection)
    ):
        return None, specimen.eye
    eye, confidence = seen_eye(inspection)
    if confidence < 0.85:
        return look.outlines, specimen.eye
    # A stated eye that the picture contradicts is often a picture saved upside down.
    return look.outlines, eye if specimen.eye in (eye, None) else None
