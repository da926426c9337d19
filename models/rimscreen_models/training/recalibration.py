"""Teach the segmentation a new camera, or a programme's way of drawing. SpaGen stays as it is."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import Bundle
from rimscreen_models.evaluation.figures import diagnosed
from rimscreen_models.evaluation.observations import Observation, observe_all
from rimscreen_models.risk import Rule
from rimscreen_models.risk_fit import thresholds
from rimscreen_models.sets import Example
from rimscreen_models.training.lessons import effunet_lesson
from rimscreen_models.training.loop import Course, Machine, fit, lesson_loss
from rimscreen_models.training.specimens import Urn, load
from rimscreen_models.training.weights import read_network, write_network

HELD_ASIDE = 0.25
FEWEST_TO_LEARN, FEWEST_ASIDE, FEWEST_OF_A_CLASS = 12, 4, 10


@dataclass(frozen=True)
class Fit:
    """How well a model outlines the pictures held aside. One that it cannot read counts as wholly wrong."""

    disc_dice: float
    cup_dice: float
    vcdr_error: float

    @classmethod
    def of(cls, seen: Sequence[Observation]) -> "Fit":
        rows = [
            (
                one.overlaps["disc"].dice,
                one.overlaps["cup"].dice,
                abs(one.own.profile.vcdr - (one.true_vcdr or 0)),
            )
            if one.overlaps and one.own
            else (0.0, 0.0, 1.0)
            for one in seen
        ]
        return cls(*map(float, np.mean(rows, axis=0)))

    def is_worse_than(self, other: "Fit") -> bool:
        less_overlap = self.disc_dice + self.cup_dice < other.disc_dice + other.cup_dice
        return less_overlap or self.vcdr_error > other.vcdr_error + 0.005


@dataclass(frozen=True)
class Recalibration:
    held_aside: int
    before: Fit
    after: Fit
    bundle: Bundle | None  # None if it was worse


def recalibrate(
    old: Bundle, examples: Sequence[Example], out: Path, machine: Machine, steps: int, refit: Rule | None
) -> Recalibration:
    examples = [example for example in examples if example.split != "test"]
    outlined = [example for example in examples if example.mask_path.exists() and not example.is_disc_only]
    learn, aside = ([one for one in outlined if one.split == split] for split in ("train", "validation"))
    if len(learn) < FEWEST_TO_LEARN or len(aside) < FEWEST_ASIDE:
        raise ValueError(
            f"There are {len(learn)} outlined photographs to learn from and {len(aside)} to hold aside. "
            f"It takes {FEWEST_TO_LEARN} and {FEWEST_ASIDE}, from different patients. Aim for 50."
        )
    diagnoses = [example.annotation.glaucoma for example in examples]
    if refit and min(diagnoses.count(0), diagnoses.count(1)) < FEWEST_OF_A_CLASS:
        raise ValueError(
            f"Refitting the threshold takes {FEWEST_OF_A_CLASS} healthy eyes and as many with glaucoma."
        )

    before = Fit.of(observe_all(Analyser(old), aside, "Before"))
    with tempfile.TemporaryDirectory() as scratch:
        old.copy_files(draft := Path(scratch, "bundle"))
        network = read_network(draft / "effunet.onnx")
        lesson = partial(effunet_lesson, Urn(list(map(load, learn)), 0), own_outline_weight=0, decoys=0)
        # The encoder also feeds the appearance score and the gate, which fifty pictures would spoil.
        course = Course("Recalibrating", steps, 1.5e-3, seed=0, frozen=("encoder", "head"))
        fit(network, lesson_loss(lesson, 12, machine), course, machine, Path(scratch, "checkpoint.pt"))
        write_network(network, draft / "effunet.onnx")
        fitted = old.fitted.model_copy(update={"name": "recalibrated"})
        analyser = Analyser(Bundle.seal(draft, fitted))
        after = Fit.of(observe_all(analyser, aside, "After"))
        if after.is_worse_than(before):
            return Recalibration(len(aside), before, after, None)
        if refit:
            truth, said = diagnosed(observe_all(analyser, examples, "Refitting the threshold"))
            if not 0 < truth.sum() < len(truth):
                raise ValueError("Too few of the diagnosed photographs are gradable to refit the threshold.")
            found = thresholds(np.log([one.likelihood_ratio for one in said]), truth.astype(int))
            risk = fitted.risk.model_copy(update={"thresholds": found, "rule": refit})
            Bundle.seal(draft, fitted.model_copy(update={"risk": risk}))
        shutil.copytree(draft, out, dirs_exist_ok=True)
    return Recalibration(len(aside), before, after, Bundle.load(out))
