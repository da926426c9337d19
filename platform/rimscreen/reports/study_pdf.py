"""One page about one study, to send with a referral. It shows only what `present_study` gives its reader."""

from collections.abc import Callable
from typing import Any

from rimscreen.core.database import now
from rimscreen.core.formats import day, moment, percent, ratio
from rimscreen.records.examinations import Clinical
from rimscreen.records.tables.studies import EYES
from rimscreen.reports import study_pictures
from rimscreen.reports.printing import print_pdf, typed
from rimscreen.views import grading_words as words
from rimscreen.views.charts import sectors, upright
from rimscreen.views.clinical import clinical_lines
from rimscreen.views.grades import FlagView, GradeView
from rimscreen.views.headlines import headline_of
from rimscreen.views.photographs import PhotographView
from rimscreen.views.studies import StudyView
from rimscreen_models.results import FLAG_MESSAGES, Eye

LONGEST_NAME, LONGEST_NOTES = 200, 500
MASKED = "Outlines and measurements are hidden from a grader until their impression, and in a silent trial."


def study_pdf(
    study: StudyView, clinical: Clinical, jpeg_of: Callable[[int], bytes | None], letterhead: dict[str, Any]
) -> bytes:
    """`jpeg_of` gives a photograph's stored picture."""
    chosen = {eye: photographs[0] for eye, photographs in study.decided.items() if photographs}
    jpegs = {eye: jpeg_of(photograph.id) for eye, photograph in chosen.items()}
    grades = _grades_behind_result(study)
    models = sorted({photograph.model for photograph in chosen.values() if photograph.model})
    return print_pdf(
        "study",
        title=f"Screening report, study {study.id}",
        foot=f"Study {study.id}. Model {', '.join(models) or 'not yet run'}. Printed {moment(now())}.",
        letterhead=letterhead,
        final=study.final or _is_unphotographed(study),
        clinical=[(label, _cut(text, LONGEST_NOTES)) for label, text in clinical_lines(clinical)],
        facts=_facts(study),
        outcome=_outcome(study, grades),
        eyes=[_eye(study, eye, chosen.get(eye), jpegs.get(eye), grades) for eye in EYES],
        notes=_notes(study, grades),
    )


def _grades_behind_result(study: StudyView) -> list[GradeView]:
    """Those of its round, with the deciding one last."""
    deciding = next((one for one in study.grades if study.result and one.id == study.result.grade_id), None)
    return [one for one in study.grades if deciding and one.round == deciding.round and one.id <= deciding.id]


def _is_unphotographed(study: StudyView) -> bool:
    return not any((*study.eyes.values(), study.unknown_eye))


def _heeded(study: StudyView, grades: list[GradeView]) -> list[GradeView]:
    """Urgency and notes count before there is an outcome."""
    return [grade for grade in study.grades if grade in grades or grade.round == study.round]


def _cut(words: str, longest: int = LONGEST_NAME) -> str:
    return typed(words[:longest]) + "… (cut short)" * (len(words) > longest)


def _facts(study: StudyView) -> dict[str, str]:
    patient = study.patient
    issued = f" ({_cut(patient.issuer)})" if patient and patient.issuer else ""
    return {
        "Patient": _cut(patient.name or "Name not given") if patient else "Unidentified",
        "Id": _cut(patient.identifier) + issued if patient else "None",
        "Born": day(patient.birth_date) if patient and patient.birth_date else "Not given",
        "Visit": day(study.visit_date) if study.visit_date else "Not given",
        "Site": _cut(study.site),
    }


def _outcome(study: StudyView, grades: list[GradeView]) -> dict[str, str]:
    tone, headline = headline_of(study)
    unheeded = any(flag.settled_at is None for flag in study.flags) or not study.final
    if study.referral and study.referral.priority == "urgent":
        headline += ". Urgent"
    elif unheeded and any(grade.urgent for grade in _heeded(study, grades)):
        tone, headline = "bad", f"{headline}. Marked urgent"
    details = [] if study.final else ["Grading is not finished, so this report is provisional."]
    if study.purpose == "history":
        details = ["It is kept to compare later visits with."]
    if _is_unphotographed(study):
        details = ["No photograph was received."]
    if result := study.result:
        details.append(f"Decided on {day(result.created_at)}: {words.BASES[result.basis]}.")
        if graders := ", ".join(dict.fromkeys(_cut(grade.grader_name) for grade in grades)):
            details.append(f"Graded by {graders}.")
        elif result.basis == "model":
            details.append("No grader saw it.")
        details += [f"Also: {words.REFERRAL_REASONS[reason].lower()}." for reason in result.reasons[1:]]
    if study.referral and study.referral.destination:
        details.append(f"Referred to {_cut(study.referral.destination)}.")
    elif study.referred_on and not study.referral:
        details.append(f"The referral from the visit of {day(study.referred_on)} still stands.")
    return {"tone": tone, "headline": headline, "details": " ".join(details), "next": _next_step(study)}


def _next_step(study: StudyView) -> str:
    referral, result = study.referral, study.result
    if referral and referral.state in ("open", "sent"):
        soon = "urgently" if referral.priority == "urgent" else "routinely"
        return f"Eye clinic: please see this patient {soon}, and tell us your diagnosis for each eye."
    if referral:
        return (
            "The patient has attended the eye clinic."
            if referral.state == "attended"
            else "The referral is closed."
        )
    if not (result and study.final):
        return "Wait for the final result."
    if any(flag.settled_at is None for flag in study.flags):
        return "A senior is to settle a grader's finding."
    if study.referred_on:
        return "The patient is still to attend the eye clinic."
    if result.outcome == "ungradable":
        return "New photographs are needed."
    due = f", due on {day(result.due_on)}" if result.due_on else ""
    return f"{'Early review' if result.review_months else 'Routine screening'}{due}."


def _eye(
    study: StudyView,
    eye: Eye,
    shown: PhotographView | None,
    jpeg: bytes | None,
    grades: list[GradeView],
) -> dict[str, Any]:
    verdict, tone, found = "", "neutral", []
    if grades:
        final = grades[-1].eyes[eye]
        verdict, tone = words.VERDICTS[final.grade], words.TONES[final.grade]
        verdict += f": {words.REASONS[final.reason].lower()}" if final.reason else ""
        agreeing = [grade.eyes[eye] for grade in grades if grade.eyes[eye].grade == final.grade]
        found = [words.FINDINGS[finding] for one in agreeing for finding in one.findings]
    return {
        "title": f"{EYES[eye].capitalize()} eye",
        "verdict": verdict,
        "tone": tone,
        "picture": _picture(shown, jpeg) if shown else "No photograph.",
        "profile": study_pictures.profile(shown.figures, shown.healthy) if shown and shown.figures else None,
        "facts": _measurements(shown, len(study.decided[eye])) if shown else {},
        "found": "; ".join(dict.fromkeys(found)),
    }


def _picture(photograph: PhotographView, jpeg: bytes | None) -> dict[str, Any] | str:
    if jpeg is None:
        return "Its picture is not available."
    outlines, fix = upright(photograph), photograph.correction
    if not (photograph.figures and outlines and photograph.width and photograph.height):
        return study_pictures.whole(jpeg)
    size, turned = (photograph.width, photograph.height), bool(fix and fix.turned)
    return study_pictures.close_up(jpeg, size, outlines, photograph.figures, turned)


def _measurements(photograph: PhotographView, photographs: int) -> dict[str, str]:
    assessment, fix, facts = photograph.figures, photograph.correction, {}
    if assessment:
        profile, narrowest = assessment.profile, ratio(assessment.profile.narrowest_rim)
        facts = {
            "Vertical CDR": ratio(profile.vcdr),
            "Horizontal CDR": ratio(profile.hcdr),
            "Area ratio": ratio(profile.cdar),
            "Thin rim": sectors(assessment.thin_directions),
            "Narrowest rim": f"{narrowest} disc diameters, at {profile.narrowest_clock_hour} o'clock",
            "Model's risk score": percent(assessment.risk)
            + (f", {assessment.band}" if assessment.band else ""),
            "Outlines": "The model's",
        }
        if fix and fix.outlines and photograph.assessment:
            facts["Outlines"] = (
                f"Redrawn by a grader. The model's gave {ratio(photograph.assessment.profile.vcdr)} vertical."
            )
        if fix and fix.turned:
            facts["Picture"] = "Turned the right way up by a grader"
        if assessment.flags:
            facts["Check"] = " ".join(FLAG_MESSAGES[flag] for flag in assessment.flags)
    elif photograph.later:
        facts["Not measured"] = "It had no measurements when it was graded."
    elif photograph.status != "scored":
        facts["Not measured"] = photograph.reason or "It has not been analysed yet."
    about = [f"Quality {ratio(photograph.quality)}"] if photograph.quality is not None else []
    about += [_cut(photograph.camera, 80)] if photograph.camera else []
    about += [f"the {'riskiest' if assessment else 'best'} of {photographs}"] * (photographs > 1)
    return facts | ({"Photograph": ", ".join(about)} if about else {})


def _found(flag: FlagView) -> str:
    """What an entry held that is in no grade."""
    found = ["Urgent"] * ("urgent" in flag.causes)
    for one in flag.eyes:
        seen = ["refer"] * (one.grade == "refer") + [words.FINDINGS[finding] for finding in one.findings]
        found += [f"{EYES[one.eye].capitalize()} eye: {'; '.join(seen)}"] * bool(seen)
    return ". ".join([*found, *filter(None, [flag.note])])


def _notes(study: StudyView, grades: list[GradeView]) -> list[str]:
    written = [
        (f"{'Amended' if grade.stage == 'amendment' else 'Note'} by {_cut(grade.grader_name)}", grade.note)
        for grade in reversed(_heeded(study, grades))
    ]
    written += [(f"Flagged by {typed(flag.grader)}", _found(flag)) for flag in study.flags[::-1] if flag.late]
    notes, room = [], LONGEST_NOTES
    for whose, note in written:
        if note and room >= 0:
            notes.append(f"{whose}: {_cut(note, room)}")
            room -= len(whose) + len(note)
    for flag in study.flags[-3:]:
        if flag.action:
            notes.append(f"Flag settled by {typed(flag.settled_by or 'a senior')}: {_cut(flag.action)}")
    if study.masked and any(one.status == "scored" for side in study.eyes.values() for one in side):
        notes.append(MASKED)
    if study.unknown_eye:
        notes.append(f"Not shown, since their eye is not known: {len(study.unknown_eye)} of the photographs.")
    return notes
