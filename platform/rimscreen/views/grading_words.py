"""What pages call things."""

from rimscreen.records.tables.decisions import Basis, ReferralReason
from rimscreen.records.tables.grading import Cause, Finding, ProtocolName, Reason, Verdict
from rimscreen_models.results import BAND_NAMES, Assessment

VERDICTS: dict[Verdict, str] = {
    "no_refer": "No refer",
    "refer": "Refer",
    "ungradable": "Ungradable",
    "absent": "Absent",
}
TONES: dict[Verdict, str] = {"no_refer": "good", "refer": "bad", "ungradable": "warn", "absent": "neutral"}
# Each begins with a letter of its own, so that one key picks it from a list.
REASONS: dict[Reason, str] = {
    "blurred": "Blurred",
    "exposure": "Exposure",
    "media_opacity": "Media opacity",
    "artefact": "Artefact",
    "disc_not_shown": "Disc not shown",
    "other": "Other",
    "missing": "No photograph",
}
FINDINGS: dict[Finding, str] = {
    "rim_thinning_superior": "Thin rim, superior",
    "rim_thinning_inferior": "Thin rim, inferior",
    "nerve_fibre_defect_superior": "RNFL defect, superior",
    "nerve_fibre_defect_inferior": "RNFL defect, inferior",
    "circumlinear_baring": "Bared circumlinear",
    "nasalised_vessels": "Nasalised vessels",
    "disc_haemorrhage": "Disc haemorrhage",
    "laminar_dots": "Laminar dots",
    "large_cup": "Large cup",
}
CAUSES: dict[Cause, str] = {
    "urgent": "Urgent",
    "incidental": "Incidental finding",
    "disc_haemorrhage": "Disc haemorrhage",
    "late_referral": "A grader would have referred, but their grade came too late to count",
    "referral_stands": "The new round does not refer, but the earlier referral stands until it is amended",
}
BASES: dict[Basis, str] = {
    "model": "closed by the model",
    "primary": "one grade",
    "secondary": "two graders agreed",
    "arbitration": "arbitration",
    "amendment": "amendment",
    "flag": "a senior referred for a flagged finding",
    "pressure": "by the pressure that is recorded",
    "moved": "the referral came with a photograph that was moved here",
    "upheld": "an earlier referral stands",
    "lapsed": "its photographs were moved",
}
REFERRAL_REASONS: dict[ReferralReason, str] = {
    "glaucoma": "Glaucoma suspect",
    "pressure": "Raised pressure",
    "other_disease": "Other disease",
    "ungradable": "No gradable photographs",
}
PROTOCOLS: dict[ProtocolName, tuple[str, str]] = {
    "double": (
        "Double grading",
        "A second grader reads every doubtful study and a sample of the rest, and a senior arbitrates. "
        "It takes three people.",
    ),
    "single": ("Single grading", "One grade is final. For a one-person clinic."),
    "triage": (
        "Triage",
        "The model closes low-risk studies with two gradable, unflagged eyes, all but a sample. "
        "The others get double grading, as does any camera that lacks the evidence on the Models page.",
    ),
    "silent": (
        "Silent trial",
        "Graders never see the model, and it does not order the queue. Every study is read twice. "
        "For a first trial of the model.",
    ),
}


def suggestion(assessment: Assessment) -> tuple[str, str, str]:
    """A badge's tone, its word, and what that means. Some models have no bands. Only `high` is red."""
    if band := assessment.band:
        return {"low": "neutral", "borderline": "warn", "high": "bad"}[band], band, BAND_NAMES[band]
    if assessment.suggestion == "refer":
        return "warn", "refer", "Suggests referral"
    return "neutral", "no refer", "Suggests no referral"


def corrected(outlines: object, turned: bool) -> str:
    """What a grader did to a photograph."""
    done = ["redrew the outlines"] * bool(outlines) + ["marked the picture upside down"] * turned
    return " and ".join(done) or "went back to the model's reading"
