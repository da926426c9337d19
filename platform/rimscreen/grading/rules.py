"""The pathway's rules: who reads next, and which outcome may follow which. No database."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from rimscreen.records.tables.decisions import Basis, ReferralReason
from rimscreen.records.tables.grading import Stage, Verdict
from rimscreen.records.tables.studies import Outcome
from rimscreen_models.results import Eye

Outcomes = frozenset[Outcome | None]

ANY: Outcomes = frozenset(get_args(Outcome))
REFER: Outcomes = frozenset(["refer"])
PASS: Outcomes = frozenset(["no_refer"])
NONE: Outcomes = frozenset([None])
_BY_GRADE: dict[Outcome | None, Outcomes] = {None: ANY, "no_refer": ANY, "ungradable": ANY, "refer": REFER}

# For each basis, the outcomes that may follow each outcome. Only an amendment overrules a `refer`,
# or the correction of the pressure that was its one reason.
TRANSITIONS: dict[Basis, dict[Outcome | None, Outcomes]] = {
    "model": {None: PASS, "no_refer": PASS, "ungradable": PASS},
    "primary": _BY_GRADE,
    "secondary": _BY_GRADE,
    "arbitration": _BY_GRADE,
    "amendment": dict.fromkeys(ANY, ANY),
    "flag": dict.fromkeys(ANY | NONE, REFER),
    "pressure": dict.fromkeys(ANY | NONE, ANY | NONE),
    "moved": dict.fromkeys(ANY | NONE, REFER),
    "upheld": {"refer": REFER},
    "lapsed": dict.fromkeys(ANY, NONE),
}


@dataclass(frozen=True)
class Ruling:
    basis: Basis
    outcome: Outcome | None
    reasons: tuple[ReferralReason, ...] = ()

    def may_follow(self, before: Outcome | None) -> bool:
        return self.outcome in TRANSITIONS[self.basis].get(before, ())


def referring(basis: Basis, reasons: Collection[ReferralReason], otherwise: Outcome | None = None) -> Ruling:
    """Any reason makes the outcome `refer`."""
    ordered = tuple(reason for reason in get_args(ReferralReason) if reason in reasons)
    return Ruling(basis, "refer" if ordered else otherwise, ordered)


def after_round(stage: Stage, graded: Outcome, standing: Collection[ReferralReason]) -> Ruling:
    """A round may add a reason to refer, and takes none away."""
    if graded == "refer":
        return referring(stage, {"glaucoma", *standing})
    return referring("upheld" if "glaucoma" in standing else stage, standing, graded)


def after_amendment(
    graded: Outcome, standing: Collection[ReferralReason], other_disease: bool | None
) -> Ruling:
    """The eyes' grades say nothing of another disease, which stands unless the senior says otherwise."""
    said: dict[ReferralReason, bool | None] = {"glaucoma": graded == "refer", "other_disease": other_disease}
    kept = {reason for reason in standing if said.get(reason) is None}
    return referring("amendment", kept | {reason for reason, is_so in said.items() if is_so}, graded)


def after_primary(second_chance: float, sampled: bool) -> Literal["secondary", "closed"]:
    return "secondary" if second_chance == 1 or (second_chance and sampled) else "closed"


def after_secondary(
    first: Mapping[Eye, Verdict], second: Mapping[Eye, Verdict]
) -> Literal["arbitration", "closed"]:
    return "closed" if first == second else "arbitration"
