"""Fit all that follows the networks: SpaGen, SSGL's references, the risk model and its threshold."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rimscreen_models.analyser import disc_of
from rimscreen_models.assessment import evidence
from rimscreen_models.backends import Network, Networks, load_networks, onnx_network
from rimscreen_models.bundle import Bundle, Fitted
from rimscreen_models.gate import reason_ungradable
from rimscreen_models.inspection import inspect, wide_view
from rimscreen_models.profile import measure
from rimscreen_models.progress import counting
from rimscreen_models.results import Disc, Profile, Range
from rimscreen_models.risk import Rule
from rimscreen_models.risk_fit import fit_risk
from rimscreen_models.spagen import fit_spagen
from rimscreen_models.ssgl import Penalties, References, patch_of
from rimscreen_models.training.specimens import Specimen
from rimscreen_models.views import Floats

MOST_FOR_SPAGEN, MOST_FOR_RISK = 150, 600  # of one diagnosis from one set; more would only take longer


@dataclass(frozen=True)
class Measured:
    specimen: Specimen
    disc: Disc
    profile: Profile

    @property
    def set_name(self) -> str:
        return self.specimen.example.set_name

    @property
    def glaucoma(self) -> int:
        return self.specimen.example.annotation.glaucoma or 0


def fit_bundle(
    specimens: list[Specimen], networks: Path, out: Path, name: str, rule: Rule, left_out: Sequence[str] = ()
) -> Bundle:
    """The risk is fitted on the left-out sets, or else on validation: the networks know the rest by heart."""
    out.mkdir(parents=True, exist_ok=True)
    for network in Networks._fields:
        shutil.copyfile(networks / f"{network}.onnx", out / f"{network}.onnx")
    _references(specimens).save(out / "ssgl.npz")
    penalties = Penalties()
    measured = partial(measure_all, folder=out, penalties=penalties)
    known = [one for one in specimens if one.example.set_name not in left_out]
    train = measured(_thinned([one for one in known if one.example.split == "train"], MOST_FOR_SPAGEN))
    validation = measured([one for one in known if one.example.split == "validation"])
    cdr = np.array([one.profile.cdr for one in train])
    glaucoma = np.array([one.glaucoma for one in train])
    weights = balance(train)
    spagen = fit_spagen(cdr, np.array([one.profile.cdar for one in train]), glaucoma, "correlated", weights)
    wide = onnx_network(networks / "wide.onnx")
    if left_out:
        unseen = measured(
            _thinned([one for one in specimens if one.example.set_name in left_out], MOST_FOR_RISK)
        )
        logits = _as_if_unseen(onnx_network(networks / "trial.onnx"), wide, unseen, validation)
    else:
        unseen, logits = validation, _wide_logits(wide, validation)
    risk = fit_risk(
        [
            evidence(spagen, one.disc, one.profile) | {"wide": logit}
            for one, logit in zip(unseen, logits, strict=True)
        ],
        np.array([one.glaucoma for one in unseen]),
        [one.set_name for one in unseen],
        balance(unseen),
    )
    gaps = [
        abs(one.disc.ssgl_vcdr - one.profile.vcdr) for one in validation if one.disc.ssgl_vcdr is not None
    ]
    fitted = Fitted(
        format=2,
        name=name,
        spagen=spagen,
        healthy=_range(cdr[glaucoma == 0], weights[glaucoma == 0]),
        glaucoma=_range(cdr[glaucoma == 1], weights[glaucoma == 1]),
        ssgl=penalties,
        ssgl_disagreement=float(np.quantile(gaps or [1], 0.97)),
        risk=risk.model_copy(update={"rule": rule}),
    )
    return Bundle.seal(out, fitted)


def _wide_logits(wide: Network, eyes: Sequence[Measured]) -> Floats:
    views = (wide_view(one.specimen.pixels, one.disc.outlines) for one in counting(eyes, "Judging"))
    return np.array([wide(view[None])[1][0, 0] for view in views], float)


def _as_if_unseen(
    trial: Network, wide: Network, left_out: list[Measured], validation: list[Measured]
) -> Floats:
    """The finished network has seen these sets, so the trial speaks for it, put on the same scale."""
    weights = balance(validation)
    (trial_mean, trial_spread), (mean, spread) = (
        (weights @ logits, np.sqrt(np.cov(logits, aweights=weights)))
        for logits in (_wide_logits(network, validation) for network in (trial, wide))
    )
    return np.asarray((_wide_logits(trial, left_out) - trial_mean) * spread / (trial_spread + 1e-9) + mean)


def _thinned(specimens: list[Specimen], most: int) -> list[Specimen]:
    groups = defaultdict(list)
    for one in specimens:
        groups[one.example.set_name, one.example.annotation.glaucoma].append(one)
    return [one for group in groups.values() for one in group[:: math.ceil(len(group) / most)]]


def _references(specimens: list[Specimen]) -> References:
    """From the training pictures whose disc, cup and eye the experts all gave."""
    known = [(one, one.outlines, one.eye) for one in specimens if one.example.split == "train"]
    pairs = [
        (patch_of(one.pixels, one.disc, eye), measure(outlines, eye).vcdr)
        for one, outlines, eye in known
        if outlines and eye and one.has_cup
    ]
    if not pairs:
        raise ValueError("SSGL needs a set with masks and an eye column.")
    return References.fit(*zip(*pairs, strict=True))


def measure_all(specimens: list[Specimen], folder: Path, penalties: Penalties) -> list[Measured]:
    """The diagnosed pictures that the networks in `folder` can outline."""
    networks, references = load_networks(folder)._replace(wide=None), References.load(folder / "ssgl.npz")
    measured = []
    for one in counting(
        [one for one in specimens if one.example.annotation.glaucoma is not None], "Measuring"
    ):
        (inspection,) = inspect(networks, [one.pixels])
        if not reason_ungradable(inspection):
            disc = disc_of(inspection, references, penalties)
            measured.append(Measured(one, disc, measure(disc.outlines, disc.seen_eye)))
    if len({one.glaucoma for one in measured}) < 2:
        raise ValueError(
            "Too few diagnosed pictures could be read. Add healthy and glaucomatous eyes, or train longer."
        )
    return measured


def balance(eyes: Sequence[Measured]) -> Floats:
    """Weights that make the two classes equal, and keep large sets from deciding alone."""
    classes = Counter((one.set_name, one.glaucoma) for one in eyes)
    rarer = {name: min(count for (each, _), count in classes.items() if each == name) for name, _ in classes}
    weights = np.array([rarer[one.set_name] ** 0.25 / classes[one.set_name, one.glaucoma] for one in eyes])
    glaucoma = np.array([one.glaucoma for one in eyes])
    return np.asarray(weights / np.bincount(glaucoma, weights)[glaucoma] / 2)


def _range(cdr: Floats, weights: Floats) -> Range:
    low, high = np.quantile(cdr, (0.05, 0.95), axis=0, weights=weights, method="inverted_cdf").round(4)
    return Range(low=low.tolist(), mean=np.average(cdr, 0, weights).round(4).tolist(), high=high.tolist())
