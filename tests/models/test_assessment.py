import math

import numpy as np
import pytest

from rimscreen_models.assessment import assess
from rimscreen_models.results import Assessment, Disc, Reading
from tests.models.shapes import ellipse, outlines


def reading(cup, appearance=0.0, ssgl_vcdr=None, quality=0.9, wide=-2):
    disc = Disc(
        outlines=outlines(ellipse(100, 100), cup),
        seen_eye="R",
        seen_eye_confidence=0.99,
        appearance=appearance,
        ssgl_vcdr=ssgl_vcdr,
        wide=wide,
    )
    return Reading(model="any", width=400, height=300, quality=quality, disc=disc, reason=None)


def test_risk_rises_with_the_cup(bundle):
    said = [assess(bundle.fitted, reading(ellipse(size, size)), "R") for size in range(10, 100, 10)]
    assert [one.risk for one in said] == sorted(one.risk for one in said)
    assert (said[1].suggestion, said[1].thin_directions) == ("no_refer", [])
    assert (said[-1].suggestion, len(said[-1].thin_directions)) == ("refer", 24)


def test_the_parts_add_up_and_survive_json(bundle):
    said = assess(bundle.fitted, reading(ellipse(60, 66), 1.0, 0.6), "R")
    assert math.exp(sum(said.contributions.values())) == pytest.approx(said.likelihood_ratio)
    assert Assessment.model_validate_json(said.model_dump_json()) == said


def test_prevalence_changes_the_risk_and_no_referral(bundle):
    for size in range(30, 90, 5):
        rare, common = (
            assess(bundle.fitted, reading(ellipse(size, size)), "R", share) for share in (0.001, 0.6)
        )
        assert rare.risk < common.risk
        assert rare.suggestion == common.suggestion


@pytest.mark.parametrize("shift", [-25, 25])
def test_a_wrong_label_is_kept_and_flagged_and_never_lowers_the_risk(bundle, shift):
    seen = reading(np.add(ellipse(55, 55), (shift, 0)))
    right, wrong = assess(bundle.fitted, seen, "R"), assess(bundle.fitted, seen, "L")
    assert (right.flags, wrong.flags, wrong.profile.eye) == ([], ["eye_disagrees"], "L")
    assert wrong.risk >= right.risk


def test_flags_for_the_grader(bundle):
    assert assess(bundle.fitted, reading(ellipse(30, 30), ssgl_vcdr=0.8), "R").flags == [
        "second_opinion_disagrees"
    ]
    assert assess(bundle.fitted, reading(ellipse(30, 30), quality=0.1), "R").flags == ["poor_quality"]


def test_refer_is_borderline_or_high(bundle):
    risk = bundle.fitted.risk.model_copy(update={"high": 2 * bundle.fitted.risk.threshold})
    fitted = bundle.fitted.model_copy(update={"risk": risk})
    said = [assess(fitted, reading(ellipse(size, size)), "R") for size in range(10, 100, 3)]
    assert list(dict.fromkeys((one.band, one.suggestion) for one in said)) == [
        ("low", "no_refer"),
        ("borderline", "refer"),
        ("high", "refer"),
    ]


def test_what_was_stored_before_the_bands_still_opens(bundle):
    seen = reading(ellipse(60, 66), wide=None)
    stored = assess(bundle.fitted, seen, "R").model_dump(exclude={"band"})
    assert Assessment.model_validate(stored).band is None
    assert Reading.model_validate(seen.model_dump(exclude={"disc": {"wide", "features"}})) == seen
