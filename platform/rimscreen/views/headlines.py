"""A study's result in a few words, for pages and PDFs alike."""

from typing import Literal

from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.views.studies import StudyView

Tone = Literal["good", "warn", "bad", "neutral"]

REFERRED: dict[ReferralReason, tuple[Tone, str]] = {
    "glaucoma": ("bad", "Glaucoma suspect: refer"),
    "pressure": ("bad", "Raised pressure: refer"),
    "other_disease": ("bad", "Other disease: refer"),
    "ungradable": ("warn", "Referred: no gradable photographs"),
}


def headline_of(study: StudyView) -> tuple[Tone, str]:
    """It says "No referral" only if the patient has none, and no senior may yet make one."""
    if study.referral:
        return REFERRED[study.referral.reason]
    if study.outcome == "no_refer":
        if any(flag.settled_at is None for flag in study.flags):
            return "warn", "A finding awaits a senior"
        return ("neutral", "No new referral") if study.referred_on else ("good", "No referral")
    if study.outcome:
        return ("warn", "Ungradable") if study.outcome == "ungradable" else REFERRED["glaucoma"]
    return "neutral", "Earlier visit, not graded" if study.purpose == "history" else "Awaiting grading"
