"""The pathway's rules, with no database."""

from itertools import product
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimscreen.grading import rules
from rimscreen.grading.entries import EyeEntry, both_eyes, outcome_of
from rimscreen.records.tables.decisions import Basis
from rimscreen.records.tables.grading import Stage, Verdict
from rimscreen.records.tables.studies import Outcome

OUTCOMES = get_args(Outcome)
standing = st.sets(st.sampled_from(["glaucoma", "pressure", "other_disease"]))


def test_every_basis_has_its_transitions_and_only_an_amendment_overrules_a_referral():
    assert set(rules.TRANSITIONS) == set(get_args(Basis))
    overruling = {
        basis
        for basis, outcome in product(rules.TRANSITIONS, ["no_refer", "ungradable"])
        if rules.Ruling(basis, outcome).may_follow("refer")
    }
    assert overruling == {"amendment", "pressure"}  # the second, when its one reason is withdrawn
    assert [one for one in OUTCOMES if rules.Ruling("model", one).may_follow(None)] == ["no_refer"]


@given(st.sampled_from(get_args(Stage)), st.sampled_from(OUTCOMES), standing)
def test_a_round_takes_no_reason_away_and_always_has_a_transition(stage, graded, reasons):
    ruling = rules.after_round(stage, graded, reasons)
    assert set(ruling.reasons) == reasons | ({"glaucoma"} if graded == "refer" else set())
    assert ruling.outcome == ("refer" if reasons else graded)
    assert (ruling.basis == "upheld") == ("glaucoma" in reasons and graded != "refer")
    assert all(map(ruling.may_follow, ["refer"] if reasons else [None, "no_refer", "ungradable"]))


@given(st.sampled_from(OUTCOMES), standing, st.sampled_from([None, True, False]))
def test_an_amendment_changes_only_the_reasons_that_it_speaks_of(graded, reasons, other_disease):
    ruling = rules.after_amendment(graded, reasons, other_disease)
    assert ("glaucoma" in ruling.reasons) == (graded == "refer")
    assert ("pressure" in ruling.reasons) == ("pressure" in reasons)
    kept = "other_disease" in reasons if other_disease is None else other_disease
    assert ("other_disease" in ruling.reasons) == kept
    assert ruling.outcome == ("refer" if ruling.reasons else graded)


@pytest.mark.parametrize(
    ("chance", "sampled", "stage"),
    [(1, False, "secondary"), (0.1, True, "secondary"), (0.1, False, "closed"), (0, True, "closed")],
)
def test_a_second_reading_is_for_the_doubtful_and_the_sample(chance, sampled, stage):
    assert rules.after_primary(chance, sampled) == stage


def test_readers_who_refer_different_eyes_go_to_arbitration():
    right, left = {"R": "refer", "L": "no_refer"}, {"R": "no_refer", "L": "refer"}
    assert (rules.after_secondary(right, right), rules.after_secondary(right, left)) == (
        "closed",
        "arbitration",
    )


@pytest.mark.parametrize(("right", "left"), list(product(get_args(Verdict), repeat=2)))
def test_no_referral_needs_a_graded_eye_and_none_that_was_not_seen(right, left):
    entered = {"R": EyeEntry(grade=right), "L": EyeEntry(grade=left)}
    passed = {right, left} in ({"no_refer"}, {"no_refer", "absent"})
    expected = "refer" if "refer" in (right, left) else "no_refer" if passed else "ungradable"
    assert outcome_of(both_eyes(entered, "RL", ())) == expected
    if left == "no_refer":
        assert outcome_of(both_eyes(entered, "R", ())) != "no_refer"
