"""Fit all that follows the networks: SpaGen, SSGL's references, the risk model and its threshold."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rimscreen_models.analyser import disc_of
from rimscreen_models.assessment import evidence
from rimscreen_models.backends import load_networks
from rimscreen_models.bundle import Bundle, Fitted
from rimscreen_models.gate import reason_ungradable
from rimscreen_models.inspection import inspect
from rimscreen_models.profile import measure
from rimscreen_models.progress import counting
from rimscreen_models.results import Disc, Profile, Range
from rimscreen_models.risk import Rule
from rimscreen_models.spagen import fit_spagen
from rimscreen_models.ssgl import Penalties, References, patch_of
from rimscreen_models.training.risk_fit import fit_risk
from rimscreen_models.training.specimens import Specimen
from rimscreen_models.views import Floats


@dataclass(frozen=True)
class Measured:
    set_name: str
    glaucoma: int
    disc: Disc
    profile: Profile


def fit_bundle(specimens: list[Specimen], networks: Path, out: Path, name: str, rule: Rule) -> Bundle:
    """The risk model sees only validation pictures, since the networks know the others by heart."""
    out.mkdir(parents=True, exist_ok=True)
    for network in ("locator.onnx", "effunet.onnx"):
        shutil.copyfile(networks / network, out / network)
    _references(specimens).save(out / "ssgl.npz")
    penalties = Penalties()
    train, validation = (
        measure_all([one for one in specimens if one.example.split == split], out, penalties)
        for split in ("train", "validation")
    )
    cdr = np.array([one.profile.cdr for one in train])
    glaucoma = np.array([one.glaucoma for one in train])
    weights = balance(train)
    spagen = fit_spagen(cdr, np.array([one.profile.cdar for one in train]), glaucoma, "correlated", weights)
    risk = fit_risk(
        [evidence(spagen, one.disc, one.profile) for one in validation],
        np.array([one.glaucoma for one in validation]),
        [one.set_name for one in validation],
        balance(validation),
    )
    gaps = [
        abs(one.disc.ssgl_vcdr - one.profile.vcdr) for one in validation if one.disc.ssgl_vcdr is not None
    ]
    fitted = Fitted(
        name=name,
        spagen=spagen,
        healthy=_range(cdr[glaucoma == 0], weights[glaucoma == 0]),
        glaucoma=_range(cdr[glaucoma == 1], weights[glaucoma == 1]),
        ssgl=penalties,
        ssgl_disagreement=float(np.quantile(gaps or [1], 0.97)),
        risk=risk.model_copy(update={"rule": rule}),
    )
    return Bundle.seal(out, fitted)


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
    """The diagnosed pictures that the networks in `folder` can read."""
    networks, references = load_networks(folder), References.load(folder / "ssgl.npz")
    measured = []
    for one in counting(
        [one for one in specimens if one.example.annotation.glaucoma is not None], "Measuring"
    ):
        (inspection,) = inspect(networks, [one.pixels])
        if not reason_ungradable(inspection):
            disc = disc_of(inspection, references, penalties)
            glaucoma = one.example.annotation.glaucoma or 0
            measured.append(
                Measured(one.example.set_name, glaucoma, disc, measure(disc.outlines, disc.seen_eye))
            )
    if len({one.glaucoma for one in measured}) < 2:
        raise ValueError(
            "Too few diagnosed pictures could be read. Add healthy and glaucomatous eyes, or train longer."
        )
    return measured


def balance(eyes: Sequence[Measured]) -> Floats:
    """Weights that make the two classes equal in each set, and keep large sets from deciding alone."""
    classes = Counter((one.set_name, one.glaucoma) for one in eyes)
    rarer = {name: max(min(classes[name, 0], classes[name, 1]), 1) for name, _ in classes}
    weights = np.array([rarer[one.set_name] ** 0.25 / classes[one.set_name, one.glaucoma] for one in eyes])
    return np.asarray(weights / weights.sum())


def _range(cdr: Floats, weights: Floats) -> Range:
    low, high = np.quantile(cdr, (0.05, 0.95), axis=0, weights=weights, method="inverted_cdf").round(4)
    return Range(low=low.tolist(), mean=np.average(cdr, 0, weights).round(4).tolist(), high=high.tolist())
