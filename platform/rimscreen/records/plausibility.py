"""Which clinical values cannot be right, and which a person should look at twice."""

import re

from rimscreen.records.examinations import Clinical
from rimscreen.records.tables.studies import EYES

POSSIBLE_PRESSURES = (1, 90)  # mmHg; about what tonometers can read
USUAL_PRESSURES = (6, 40)
WIDEST_USUAL_GAP = 15

_NUMBER = r"\d{1,4}(?:[.,]\d{1,2})?"
_SNELLEN = re.compile(rf"({_NUMBER}) ?/ ?({_NUMBER})(?![\d/.,])")
_SCORE = re.compile(rf"(?:logmar ?)?([-+]?{_NUMBER})(?![\d/.,-])", re.IGNORECASE)
_WORDS = re.compile(r"(cf|fc|hm|n?pl|n?lp|count|hand|light|no (light|perception)|perception)", re.IGNORECASE)


def is_possible(pressure: float) -> bool:
    return POSSIBLE_PRESSURES[0] <= pressure <= POSSIBLE_PRESSURES[1]


def acuity_in(text: str) -> str | None:
    """The Snellen fraction, decimal, logMAR, count of letters or word for less sight that it begins with."""
    if fraction := _SNELLEN.match(text):
        distance, line = (float(one.replace(",", ".")) for one in fraction.groups())
        return fraction[0] if 0 < distance <= 20 and distance / 3 <= line <= distance * 120 else None
    if score := _SCORE.match(text):
        value = float(score[1].replace(",", "."))
        return score[0] if -0.5 <= value <= 3 or (value.is_integer() and 0 <= value <= 100) else None
    return words[0] if (words := _WORDS.match(text)) else None


def doubts_about(clinical: Clinical) -> list[str]:
    low, high = USUAL_PRESSURES
    doubts = [
        f"A pressure of {one:g} mmHg is unusually {'low' if one < low else 'high'}."
        for one in clinical.pressures
        if not low <= one <= high
    ]
    right, left = clinical.right_pressure, clinical.left_pressure
    if right and left and abs(right - left) > WIDEST_USUAL_GAP:
        doubts.append(f"The eyes' pressures, {right:g} and {left:g} mmHg, are far apart.")
    for eye, side in EYES.items():
        if (acuity := clinical.acuity(eye)) and not acuity_in(acuity):
            doubts.append(f"The {side} eye's acuity, {acuity}, is not like 6/9, 20/30, 0.18, CF or HM.")
    return list(dict.fromkeys(doubts))
