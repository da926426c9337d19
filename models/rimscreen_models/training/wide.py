"""What the wide network learns from: which pictures, how they are spoilt, and what it should say."""

from collections import defaultdict
from collections.abc import Callable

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
STEADINESS = 0.6  # the weight of two pictures' disagreement


def wide_loss(specimens: list[Specimen], favoured: tuple[str, ...], batch: int, machine: Machine) -> Loss:
    draw = _drawing(specimens, favoured)

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        return _judge(network, draw(rng, batch), rng, machine)[0]

    return loss


def steady_loss(specimens: list[Specimen], favoured: tuple[str, ...], batch: int, machine: Machine) -> Loss:
    """Two pictures of one eye should score alike: from two visits, or else spoilt in two ways.

    That needs no diagnosis, so pictures that lack one are drawn too.
    """
    draw, outlined = _drawing(specimens, favoured), [one for one in specimens if one.outlines]
    of_eye = defaultdict(list)
    for one in outlined:
        of_eye[_eye_of(one)].append(one)

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        firsts = [*draw(rng, batch // 2 - 1), outlined[rng.integers(len(outlined))]]
        seconds = [(alike := of_eye[_eye_of(one)])[rng.integers(len(alike))] for one in firsts]
        taught, logits = _judge(network, firsts + seconds, rng, machine)
        return taught + STEADINESS * functional.smooth_l1_loss(logits[: len(firsts)], logits[len(firsts) :])

    return loss


def _eye_of(specimen: Specimen) -> tuple[object, ...]:
    known = specimen.example.annotation
    return (
        (specimen.example.set_name, known.patient, known.eye)
        if known.patient and known.eye
        else (specimen.key,)
    )


def _drawing(
    specimens: list[Specimen], favoured: tuple[str, ...]
) -> Callable[[Generator, int], list[Specimen]]:
    diagnosed = [one for one in specimens if one.outlines and one.example.annotation.glaucoma is not None]
    if not diagnosed:
        raise ValueError("Training needs diagnosed pictures outside the sets that are left out.")
    chances = chances_of(diagnosed, favoured)
    return lambda rng, count: [diagnosed[index] for index in rng.choice(len(diagnosed), count, p=chances)]


def _judge(
    network: nn.Module, drawn: list[Specimen], rng: Generator, machine: Machine
) -> tuple[Tensor, Tensor]:
    """The loss against what is known of each picture, and the logits."""
    views, answers = (
        torch.from_numpy(np.array(column, np.float32)).to(machine.device)
        for column in ([_spoilt_view(one, rng) for one in drawn], list(map(_answers, drawn)))
    )
    with torch.autocast(machine.device, torch.bfloat16, enabled=machine.bfloat16):
        logits = network(views)[1].float()
    return 3 * functional.binary_cross_entropy_with_logits(logits, answers[..., 0], answers[..., 1]), logits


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
    glaucoma = UNKNOWN if known.glaucoma is None else (0.04 + 0.92 * known.glaucoma, 1)
    return glaucoma, vcdr if specimen.has_cup else UNKNOWN, rnfl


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
