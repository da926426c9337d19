"""One page about one study, to send with a referral. It shows only what `present_study` gives its reader."""

from collections.abc import Callable

from reportlab.lib.enums import TA_RIGHT
from reportlab.platypus import Flowable, KeepInFrame, Spacer

from rimscreen.core.database import now
from rimscreen.core.formats import day, moment, percent, ratio
from rimscreen.records.tables.studies import EYES
from rimscreen.reports import paper, study_pictures
from rimscreen.reports.paper import HEIGHT, TONES, WIDTH, grid, padding, text
from rimscreen.reports.shapes import ACCENT, BAD, INK, LINE, QUIET
from rimscreen.views import grading_words as words
from rimscreen.views.charts import sectors, upright
from rimscreen.views.grades import GradeView
from rimscreen.views.headlines import headline_of
from rimscreen.views.photographs import PhotographView
from rimscreen.views.studies import StudyView
from rimscreen_models.results import FLAG_MESSAGES, Eye

GAP = 18
HALF = (WIDTH - GAP) / 2
LONGEST_NAME, LONGEST_NOTES = 200, 500
FOUND = "Graders found"
MASKED = "Outlines and measurements are hidden from a grader who has not given an impression of this study."
KEY = (
    "Outlines: the disc is solid, the cup dashed, and a red arc marks a thin rim. T, S, N and I are "
    "temporal, superior, nasal and inferior. The rim profile is the cup-to-disc ratio in each direction, so "
    "higher is a thinner rim; its green band holds 90% of healthy eyes. This is a screening result from "
    "photographs alone, and not a diagnosis."
)


def study_pdf(study: StudyView, jpeg_of: Callable[[int], bytes | None]) -> bytes:
    """`jpeg_of` gives a photograph's stored picture."""
    chosen = {eye: photographs[0] for eye, photographs in study.decided.items() if photographs}
    jpegs = {eye: jpeg_of(photograph.id) for eye, photograph in chosen.items()}
    grades = _grades_behind_result(study)
    models = sorted({photograph.model for photograph in chosen.values() if photograph.model})
    with paper.printing():
        right, left = (_eye(study, eye, chosen.get(eye), jpegs.get(eye), grades) for eye in EYES)
        story = [
            *_heading(study),
            _outcome(study, grades),
            grid(
                [[one, "", other] for one, other in zip(right, left, strict=True)],
                [HALF, GAP, HALF],
                spaceBefore=10,
            ),
            Spacer(0, 7),
            *(text(note, 9, spaceAfter=2) for note in _notes(study, grades)),
            text(KEY, 7, QUIET, spaceBefore=3),
        ]
        foot = f"Study {study.id}. Model {', '.join(models) or 'not yet run'}. Printed {moment(now())}."
        page = KeepInFrame(WIDTH, HEIGHT, story, mode="shrink")
        return paper.document(f"Screening report, study {study.id}", foot, [page])


def _grades_behind_result(study: StudyView) -> list[GradeView]:
    """Those of its round, with the deciding one last."""
    deciding = next((one for one in study.grades if study.result and one.id == study.result.grade_id), None)
    return [one for one in study.grades if deciding and one.round == deciding.round and one.id <= deciding.id]


def _heeded(study: StudyView, grades: list[GradeView]) -> list[GradeView]:
    """Urgency and notes count before there is an outcome."""
    return [grade for grade in study.grades if grade in grades or grade.round == study.round]


def _cut(words: str, longest: int = LONGEST_NAME) -> str:
    return words if len(words) <= longest else f"{words[:longest]}… (cut short)"


def _heading(study: StudyView) -> list[Flowable]:
    patient = study.patient
    issued = f" ({patient.issuer})" if patient and patient.issuer else ""
    facts = {
        "Patient": (patient.name or "Name not given") if patient else "Unidentified",
        "Id": patient.identifier + issued if patient else "None",
        "Born": day(patient.birth_date) if patient and patient.birth_date else "Not given",
        "Visit": day(study.visit_date) if study.visit_date else "Not given",
        "Site": study.site,
    }
    cells = [
        [text(name, 7, QUIET), text(_cut(value), 9.5, bold=True, rightIndent=8)]
        for name, value in facts.items()
    ]
    state = text(
        "Final" if study.final else "PROVISIONAL",
        12,
        ACCENT if study.final else BAD,
        bold=True,
        alignment=TA_RIGHT,
    )
    lines = [(kind, (0, 0), (-1, -1), 0.6, LINE) for kind in ("LINEABOVE", "LINEBELOW")]
    return [
        grid(
            [[text("Glaucoma screening report", 18, bold=True), state]],
            [0.75 * WIDTH, 0.25 * WIDTH],
            ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
            spaceAfter=7,
        ),
        grid(
            [cells],
            [WIDTH * part for part in (0.33, 0.2, 0.15, 0.15, 0.17)],
            *lines,
            *padding(0, 5),
            spaceAfter=9,
        ),
    ]


def _outcome(study: StudyView, grades: list[GradeView]) -> Flowable:
    tone, headline = headline_of(study)
    unheeded = any(flag.settled_at is None for flag in study.flags) or not study.final
    if study.referral and study.referral.priority == "urgent":
        headline += ". Urgent"
    elif unheeded and any(grade.urgent for grade in _heeded(study, grades)):
        tone, headline = "bad", f"{headline}. Marked urgent"
    details = [] if study.final else ["Grading is not finished, so this report is provisional."]
    if result := study.result:
        details.append(f"Decided on {day(result.created_at)}: {words.BASES[result.basis]}.")
        if graders := ", ".join(dict.fromkeys(grade.grader for grade in grades)):
            details.append(f"Graded by {graders}.")
        elif result.basis == "model":
            details.append("No grader saw it.")
        details += [f"Also: {words.REFERRAL_REASONS[reason].lower()}." for reason in result.reasons[1:]]
    if study.referral and study.referral.destination:
        details.append(f"Referred to {_cut(study.referral.destination)}.")
    elif study.referred_on and not study.referral:
        details.append(f"The referral from the visit of {day(study.referred_on)} still stands.")
    return paper.notice(tone, text(headline, 13, TONES[tone][0], bold=True), text(" ".join(details), 8.5))


def _eye(
    study: StudyView,
    eye: Eye,
    shown: PhotographView | None,
    jpeg: bytes | None,
    grades: list[GradeView],
) -> list[list[Flowable]]:
    """Its heading, picture, profile and facts, which line up with the other eye's."""
    facts, verdict, colour = {}, "", INK
    if grades:
        final = grades[-1].eyes[eye]
        verdict, colour = words.VERDICTS[final.grade], TONES[words.TONES[final.grade]][0]
        verdict += f": {words.REASONS[final.reason].lower()}" if final.reason else ""
        agreeing = [grade.eyes[eye] for grade in grades if grade.eyes[eye].grade == final.grade]
        if findings := dict.fromkeys(words.FINDINGS[finding] for one in agreeing for finding in one.findings):
            facts[FOUND] = "; ".join(findings)
    title = [
        text(f"{EYES[eye].capitalize()} eye", 11.5, bold=True),
        text(verdict, 10.5, colour, bold=True, alignment=TA_RIGHT),
    ]
    heading = grid([title], [0.3 * HALF, 0.7 * HALF])
    picture = _picture(shown, jpeg) if shown else text("No photograph.", 9, QUIET)
    profile: list[Flowable] = []
    if shown:
        facts = _measurements(shown, len(study.decided[eye])) | facts
    if shown and shown.figures:
        profile = [
            text("Rim profile", 8, bold=True),
            study_pictures.profile(shown.figures, shown.healthy, HALF),
        ]
    rows = [[text(name, 8.5, QUIET), text(value, 8.5, bold=name == FOUND)] for name, value in facts.items()]
    ruled = ("LINEABOVE", (0, 0), (-1, -1), 0.5, LINE)
    table: list[Flowable] = [grid(rows, [0.36 * HALF, 0.64 * HALF], ruled, *padding(0, 2))] if rows else []
    return [[heading, Spacer(0, 3)], [picture, Spacer(0, 6)], [*profile, Spacer(0, 5), *table]]


def _picture(photograph: PhotographView, jpeg: bytes | None) -> Flowable:
    if jpeg is None:
        return text("Its picture is not available.", 9, QUIET)
    outlines, fix = upright(photograph), photograph.correction
    if not (photograph.figures and outlines and photograph.width and photograph.height):
        return study_pictures.whole(jpeg, HALF)
    size, turned = (photograph.width, photograph.height), bool(fix and fix.turned)
    return study_pictures.close_up(jpeg, size, outlines, photograph.figures, turned, HALF)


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
            "Model's risk score": percent(assessment.risk),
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


def _notes(study: StudyView, grades: list[GradeView]) -> list[str]:
    written = " ".join(
        f"{'Amended' if grade.stage == 'amendment' else 'Note'} by {grade.grader}: {grade.note}"
        for grade in reversed(_heeded(study, grades))
        if grade.note
    )
    notes = [_cut(written, LONGEST_NOTES)] if written else []
    notes += [f"A senior settled a flag: {_cut(flag.action)}" for flag in study.flags[-3:] if flag.action]
    if study.masked and any(one.status == "scored" for side in study.eyes.values() for one in side):
        notes.append(MASKED)
    if study.unknown_eye:
        notes.append(f"Not shown, since their eye is not known: {len(study.unknown_eye)} of the photographs.")
    patient = study.patient
    if not paper.is_printable(
        f"{written}{study.site}{patient and (patient.name or '') + patient.identifier}"
    ):
        notes.append("A character that cannot be printed is given as its Unicode number, in square brackets.")
    return notes
