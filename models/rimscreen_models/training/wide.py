"""What the wide network learns from: which pictures, how they are spoilt, and what it should say."""

import numpy as np
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from rimscreen_models.profile import measure
from rimscreen_models.training import spoil
from rimscreen_models.training.lessons import UNKNOWN, Answer, is_whole
from rimscreen_models.training.loop import Loss, Machine
from rimscreen_models.training.specimens import Specimen
from rimscreen_models.views import WIDE_DISCS, WIDE_SIZE, Floats, Pixels, View

CASE_SHARE = 0.45


def wide_loss(specimens: list[Specimen], favoured: tuple[str, ...], batch: int, machine: Machine) -> Loss:
    diagnosed = [one for one in specimens if one.outlines and one.example.annotation.glaucoma is not None]
    if not diagnosed:
        raise ValueError("Training needs diagnosed pictures outside the sets that are left out.")
    chances = chances_of(diagnosed, favoured)

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        drawn = [diagnosed[index] for index in rng.choice(len(diagnosed), batch, p=chances)]
        views, answers = (
            torch.from_numpy(np.array(column, np.float32)).to(machine.device)
            for column in ([_spoilt_view(one, rng) for one in drawn], list(map(_answers, drawn)))
        )
        with torch.autocast(machine.device, torch.bfloat16, enabled=machine.bfloat16):
            _, logits = network(views)
        return 3 * functional.binary_cross_entropy_with_logits(
            logits.float(), answers[..., 0], answers[..., 1]
        )

    return loss


def chances_of(diagnosed: list[Specimen], favoured: tuple[str, ...]) -> Floats:
    """How often to draw each picture, so that neither its set nor its framing gives the diagnosis away."""
    sets = np.array([one.example.set_name for one in diagnosed])
    glaucoma = np.array([one.example.annotation.glaucoma for one in diagnosed])
    framing = np.log([(one.field.side, View.around(one.disc).side) for one in diagnosed])
    whole = np.array(list(map(is_whole, diagnosed)))
    chances = np.ones(len(diagnosed))
    for name in np.unique(sets):
        rows = sets == name
        cases, healthy = rows & (glaucoma == 1), rows & (glaucoma == 0)
        if cases.any() and healthy.any():
            # Overlap weights: a picture counts for less, the better its framing alone tells its diagnosis.
            guess = LogisticRegression(C=100, class_weight="balanced").fit(framing[rows], glaucoma[rows])
            chances[rows] = np.abs(glaucoma[rows] - guess.predict_proba(framing[rows])[:, 1]) + 0.02
            chances[cases] *= CASE_SHARE / chances[cases].sum()
            chances[healthy] *= (1 - CASE_SHARE) / chances[healthy].sum()
            share = min(cases.sum(), healthy.sum()) ** 0.5
        else:  # a set of one diagnosis teaches its cameras too, so it is drawn sparingly
            chances[rows] /= rows.sum()
            share = rows.sum() ** 0.5 / 4
        # Crops of the disc show little of the nerve fibre layer.
        chances[rows] *= share * (1 + whole[rows].mean()) * (1.7 if name in favoured else 1)
    return np.asarray(chances / chances.sum())


def _answers(specimen: Specimen) -> tuple[Answer, Answer, Answer]:
    """The diagnosis; and vCDR and the nerve fibre layer's thickness, both stretched over 0 to 1."""
    assert specimen.outlines
    known = specimen.example.annotation
    vcdr = (np.clip((measure(specimen.outlines, "R").vcdr - 0.25) / 0.65, 0, 1), 1.5)
    rnfl = UNKNOWN if known.rnfl is None else (np.clip((known.rnfl - 45) / 70, 0, 1), 1.5)
    return (0.04 + 0.92 * (known.glaucoma or 0), 1), vcdr if specimen.has_cup else UNKNOWN, rnfl


def _spoilt_view(specimen: Specimen, rng: Generator) -> Pixels:
    turn, _ = spoil.distortion(rng, 20, 0.04)
    crop = View.of_disc(specimen.disc, WIDE_DISCS)
    x, y = rng.normal((crop.x, crop.y), 0.025 * crop.side)
    view = View(x, y, crop.side * float(np.exp(rng.normal(0, 0.08))))
    picture = spoil.as_shades(view.cut(specimen.pixels, WIDE_SIZE, turn))
    inside = picture[..., :1] > 0.02
    strength = 0.4 if rng.random() < 0.3 else 1.0
    picture = spoil.relight(spoil.recolour(picture, rng, strength), rng, 0.9 * strength)
    if rng.random() < 0.3:
        picture = spoil.blur(picture, spoil.log_uniform(rng, 0.4, 1.4))
    if (luck := rng.random()) < 0.08:  # a tight crop, padded
        edges = np.abs(np.linspace(-0.5, 0.5, WIDE_SIZE)) < rng.uniform(0.27, 0.45)
        inside &= (edges[None] & edges[:, None])[..., None]
    elif luck < 0.2:  # the field's edge
        angle, gap = rng.uniform(0, 2 * np.pi), 1.3 - rng.uniform(0.22, 0.5)
        inside &= spoil.distance(WIDE_SIZE, 0.5 + gap * np.cos(angle), 0.5 + gap * np.sin(angle)) < 1.3
    return spoil.record(spoil.surround(picture, rng, inside), rng)
