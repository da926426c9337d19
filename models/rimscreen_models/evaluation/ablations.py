"""The papers' own experiments: fit on a set's training pictures, and score the pictures held out."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rimscreen_models.evaluation.figures import Figures, agreement
from rimscreen_models.evaluation.observations import Drawing, Observation
from rimscreen_models.evaluation.statistics import auroc
from rimscreen_models.spagen import VARIANTS, fit_spagen
from rimscreen_models.ssgl import Penalties, References
from rimscreen_models.views import Floats

Hand = Literal["expert", "own"]
HANDS: tuple[Hand, ...] = ("expert", "own")
Table = dict[str, Figures]


def _drawing(one: Observation, hand: Hand) -> Drawing | None:
    return one.expert if hand == "expert" else one.own


def _profiles(seen: Sequence[Observation], hand: Hand) -> tuple[Floats, Floats, Floats, Floats]:
    known = [
        (drawn.profile, one.example.annotation.glaucoma)
        for one in seen
        if (drawn := _drawing(one, hand)) and one.example.annotation.glaucoma is not None
    ]
    cdr, cdar, vcdr = (np.array([getattr(one, name) for one, _ in known]) for name in ("cdr", "cdar", "vcdr"))
    return cdr, cdar, vcdr, np.array([glaucoma for _, glaucoma in known], float)


def spagen_ablation(train: Sequence[Observation], held_out: Sequence[Observation]) -> Table:
    """Table 5's AUROCs, from the experts' outlines and from our own."""
    table: Table = {}
    for hand in HANDS:
        known_cdr, known_cdar, _, known = _profiles(train, hand)
        cdr, cdar, vcdr, truth = _profiles(held_out, hand)
        if min(known.sum(), (1 - known).sum()) < 2 or not len(truth):
            continue
        scores = {"vcdr_alone": vcdr, "cdar_alone": cdar} | {
            str(variant): fit_spagen(known_cdr, known_cdar, known, variant).log_likelihood_ratio(cdr, cdar)
            for variant in VARIANTS
        }
        for name, score in scores.items():
            table.setdefault(name, {})[f"{hand}_outlines"] = auroc(truth, score)
    return table


def ssgl_ablation(train: Sequence[Observation], held_out: Sequence[Observation], whole: Penalties) -> Table:
    """Equation 3 whole and with each term left out, with the experts' discs; then whole with our discs."""
    known = [(one.expert.patch, one.true_vcdr or 0.0) for one in train if one.expert]
    if not known:
        return {}
    references = References.fit(*zip(*known, strict=True))
    trials: dict[str, tuple[Hand, Penalties]] = {"whole": ("expert", whole)}
    trials |= {
        f"no_{term}": ("expert", whole.model_copy(update={term: 0})) for term in Penalties.model_fields
    }
    trials["whole_with_own_discs"] = ("own", whole)
    table: Table = {}
    for name, (hand, penalties) in trials.items():
        said = [
            (one, estimate)
            for one in held_out
            if (drawn := _drawing(one, hand))
            and (estimate := references.estimate(drawn.patch, penalties)) is not None
        ]
        cases = [
            (truth, vcdr) for one, vcdr in said if (truth := one.example.annotation.glaucoma) is not None
        ]
        table[name] = agreement("vcdr", [(one.true_vcdr, vcdr) for one, vcdr in said]) | {
            "auroc": auroc(*zip(*cases, strict=True)) if cases else None,
            "estimated": len(said) / len(held_out),
        }
    return table
