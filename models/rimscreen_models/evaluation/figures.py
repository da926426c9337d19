"""A set's figures. Those of accuracy cover the scored pictures, so the share scored stands beside them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from rimscreen_models.evaluation.observations import Observation, Overlap
from rimscreen_models.evaluation.statistics import Estimate, auroc, correlation, delong_test, mean, share
from rimscreen_models.results import Assessment
from rimscreen_models.views import Floats

Figures = dict[str, Estimate | float | None]


def figures_of(seen: Sequence[Observation]) -> Figures:
    found = gradability(seen) | segmentation(seen) | detection(seen)
    return {name: figure for name, figure in found.items() if figure is not None}


def gradability(seen: Sequence[Observation]) -> Figures:
    labelled = [(one.example.annotation, one.reading) for one in seen]
    clear = [
        (label.quality == "good", read.quality)
        for label, read in labelled
        if label.quality in ("good", "reject")
    ]
    return {
        "scored": share([read.disc is not None for _, read in labelled]),
        "ungradable_glaucoma": share([not read.disc for label, read in labelled if label.glaucoma == 1]),
        "ungradable_healthy": share([not read.disc for label, read in labelled if label.glaucoma == 0]),
        "good_scored": share([bool(read.disc) for label, read in labelled if label.quality == "good"]),
        "quality_auroc": auroc(*zip(*clear, strict=True)) if clear else None,
        "eye_right": share(
            [read.disc.seen_eye == label.eye for label, read in labelled if label.eye and read.disc]
        ),
    }


def segmentation(seen: Sequence[Observation]) -> Figures:
    found: Figures = {
        f"{part}_{name}": mean([getattr(one.overlaps[part], name) for one in seen if part in one.overlaps])
        for part in ("disc", "cup")
        for name in Overlap._fields
    }
    known = [(one.true_vcdr, one.assessment) for one in seen if one.assessment]
    found |= agreement("vcdr", [(true, said.profile.vcdr) for true, said in known])
    return found | agreement("ssgl_vcdr", [(true, said.ssgl_vcdr) for true, said in known])


def agreement(name: str, pairs: Sequence[tuple[float | None, float | None]]) -> Figures:
    true, said = np.reshape([pair for pair in pairs if None not in pair], (-1, 2)).T
    return {
        f"{name}_error": mean(np.abs(said - true)),
        f"{name}_bias": mean(said - true),
        f"{name}_correlation": correlation(true, said),
    }


def diagnosed(seen: Sequence[Observation]) -> tuple[Floats, list[Assessment]]:
    known = [(one.example.annotation.glaucoma, one.assessment) for one in seen if one.assessment]
    return (
        np.array([glaucoma for glaucoma, _ in known if glaucoma is not None], float),
        [said for glaucoma, said in known if glaucoma is not None],
    )


def risks_at_own_prevalence(truth: Floats, said: Sequence[Assessment]) -> Floats:
    return np.asarray(expit(np.log([one.likelihood_ratio for one in said]) + logit(truth.mean())))


def detection(seen: Sequence[Observation]) -> Figures:
    truth, said = diagnosed(seen)
    if not 0 < truth.sum() < len(truth):
        return {}
    case, referred = truth == 1, np.array([one.suggestion == "refer" for one in said])
    risk, vcdr = risks_at_own_prevalence(truth, said), [one.profile.vcdr for one in said]
    high = np.array([one.band == "high" for one in said])
    looks = [one.reading.disc for one in seen if one.example.annotation.glaucoma is not None]
    wide = [disc.wide for disc in looks if disc and disc.wide is not None]
    return {
        "auroc": auroc(case, risk),
        "vcdr_auroc": auroc(case, vcdr),
        "delong_p_against_vcdr": delong_test(case, risk, vcdr),
        "rds_auroc": auroc(case, [one.rds for one in said]),
        "appearance_auroc": auroc(case, [disc.appearance for disc in looks if disc]),
        "wide_auroc": auroc(case, wide) if len(wide) == len(case) else None,
        "sensitivity": share(referred[case]),
        "specificity": share(~referred[~case]),
        "ppv": share(case[referred]),
        "npv": share(~case[~referred]),
        "high_glaucoma": share(high[case]) if said[0].band else None,
        "high_healthy": share(high[~case]) if said[0].band else None,
        "brier": mean((risk - truth) ** 2),
        "expected_over_observed": float(risk.sum() / truth.sum()),
    }
