"""One page about one study, to send with a referral. It shows only what `present_study` gives its reader."""

from collections.abc import Callable
from dataclasses import dataclass

from reportlab.lib.enums import TA_RIGHT
from reportlab.platypus import Flowable, KeepInFrame, Spacer

from rimscreen.core.database import now
from rimscreen.core.formats import day, moment, percent, ratio
from rimscreen.records.outlines import turn
from rimscreen.records.tables.studies import EYES
from rimscreen.reports import paper, study_pictures
from rimscreen.reports.document import Tone
from rimscreen.reports.paper import HEIGHT, TONES, WIDTH, grid, padding, text
from rimscreen.reports.shapes import ACCENT, BAD, INK, LINE, QUIET
from rimscreen.views import grading_words as words
from rimscreen.views.charts import sectors
from rimscreen.views.grades import CorrectionView, GradeView
from rimscreen.views.studies import PhotographView, StudyView
from rimscreen_models.bundle import Bundle
from rimscreen_models.results import FLAG_MESSAGES, Assessment, Eye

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


@dataclass(frozen=True)
class Shown:
    """The photograph that stands for an eye."""

    photograph: PhotographView
    correction: CorrectionView | None

    @property
    def assessment(self) -> Assessment | None:
        return (self.correction or self.photograph).assessment


def study_pdf(
    study: StudyView, bundle: Bundle, jpeg_of: Callable[[int], bytes | None], *, twice_ungradable: bool
) -> bytes:
    """`jpeg_of` gives a photograph's stored picture."""
    chosen = {eye: _choose(photographs) for eye, photographs in study.eyes.items()}
    jpegs = {eye: jpeg_of(shown.photograph.id) for eye, shown in chosen.items() if shown}
    grades = _grades_behind_outcome(study)
    models = sorted({one.photograph.model for one in chosen.values() if one and one.photograph.model})
    with paper.printing():
        right, left = (_eye(study, eye, chosen[eye], jpegs.get(eye), grades, bundle) for eye in EYES)
        story = [
            *_heading(study),
            _outcome(study, grades, twice_ungradable),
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


def _choose(photographs: list[PhotographView]) -> Shown | None:
    """A worrying photograph is never hidden behind a better one."""
    shown = [
        Shown(one, next((fix for fix in reversed(one.corrections) if fix.assessment), None))
        for one in photographs
    ]
    return max(shown, key=lambda one: one.assessment.risk if one.assessment else -1, default=None)


def _grades_behind_outcome(study: StudyView) -> list[GradeView]:
    """The round's grades, with the deciding one last. A referral that stands rests on an earlier round."""

    def refers(grade: GradeView) -> bool:
        return any(eye.grade == "refer" for eye in grade.eyes.values())

    if not (study.final or study.decisions) or study.outcome is None:
        return []
    last_of_round = {grade.round: grade for grade in study.grades if study.final or grade.round < study.round}
    rounds = [number for number, grade in last_of_round.items() if refers(grade)]
    deciding = max(rounds, default=0) if study.outcome == "refer" else study.round
    return [grade for grade in study.grades if grade.round == deciding]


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


def _outcome(study: StudyView, grades: list[GradeView], twice_ungradable: bool) -> Flowable:
    headlines: dict[str | None, tuple[Tone, str]] = {
        "refer": ("bad", "Glaucoma suspect: refer"),
        "no_refer": ("good", "No referral"),
        "ungradable": ("warn", "Referred: ungradable at two visits" if twice_ungradable else "Ungradable"),
        None: ("neutral", "No outcome yet"),
    }
    tone, headline = headlines[study.outcome if study.final or study.outcome == "refer" else None]
    if any(grade.urgent for grade in _heeded(study, grades)):
        tone, headline = "bad", f"{headline}. Marked urgent"
    if not study.final:
        detail = "Grading is not finished, so this report is provisional."
        detail += " An earlier referral stands meanwhile." * (study.outcome == "refer")
    else:
        decision = study.decisions[-1]
        graders = ", ".join(dict.fromkeys(grade.grader for grade in grades))
        detail = f"Decided on {day(decision.created_at)}: {words.BASES[decision.basis]}."
        if study.outcome == "refer" and (not grades or grades[-1].round != study.round):
            detail = "An earlier referral stands, although the latest grading did not refer."
        detail += f" Graded by {graders}." if graders else " No grader saw it." * (decision.basis == "model")
    return paper.notice(tone, text(headline, 13, TONES[tone][0], bold=True), text(detail, 8.5))


def _eye(
    study: StudyView,
    eye: Eye,
    shown: Shown | None,
    jpeg: bytes | None,
    grades: list[GradeView],
    bundle: Bundle,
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
        facts = _measurements(shown, len(study.eyes[eye])) | facts
    if shown and shown.assessment:
        profile = [text("Rim profile", 8, bold=True), study_pictures.profile(shown.assessment, bundle, HALF)]
    rows = [[text(name, 8.5, QUIET), text(value, 8.5, bold=name == FOUND)] for name, value in facts.items()]
    ruled = ("LINEABOVE", (0, 0), (-1, -1), 0.5, LINE)
    table: list[Flowable] = [grid(rows, [0.36 * HALF, 0.64 * HALF], ruled, *padding(0, 2))] if rows else []
    return [[heading, Spacer(0, 3)], [picture, Spacer(0, 6)], [*profile, Spacer(0, 5), *table]]


def _picture(shown: Shown, jpeg: bytes | None) -> Flowable:
    if jpeg is None:
        return text("Its picture is not available.", 9, QUIET)
    photograph, fix = shown.photograph, shown.correction
    outlines = (fix and fix.outlines) or photograph.outlines
    if not (shown.assessment and outlines and photograph.width and photograph.height):
        return study_pictures.whole(jpeg, HALF)
    size, turned = (photograph.width, photograph.height), bool(fix and fix.turned)
    outlines = turn(outlines, *size) if turned else outlines
    return study_pictures.close_up(jpeg, size, outlines, shown.assessment, turned, HALF)


def _measurements(shown: Shown, photographs: int) -> dict[str, str]:
    photograph, assessment, fix, facts = shown.photograph, shown.assessment, shown.correction, {}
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
    if any(one.status == "scored" and not one.assessment for side in study.eyes.values() for one in side):
        notes.append(MASKED)
    if study.unknown_eye:
        notes.append(f"Not shown, since their eye is not known: {len(study.unknown_eye)} of the photographs.")
    patient = study.patient
    if not paper.is_printable(
        f"{written}{study.site}{patient and (patient.name or '') + patient.identifier}"
    ):
        notes.append("A character that cannot be printed is given as its Unicode number, in square brackets.")
    return notes
