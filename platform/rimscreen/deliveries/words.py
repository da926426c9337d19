"""What both standards are told, in codes and in words."""

from typing import NamedTuple
from uuid import UUID, uuid5

from rimscreen.records.published import Measure, PublishedReport
from rimscreen.records.tables.deliveries import Publication
from rimscreen.records.tables.studies import Outcome
from rimscreen.views.headlines import REFERRED
from rimscreen_models.results import Eye

OWN = "99RIMSCREEN"  # our coding scheme, for what no standard has a code for
TITLE = "Glaucoma screening report"
WITHDRAWN = (
    "The result that Rimscreen sent for this visit is withdrawn. It may not have been this patient's, "
    "or it is being graded again. Do not rely on it. Any new result follows as a report of its own."
)


class Term(NamedTuple):
    code: str
    scheme: str  # as DICOM names it
    meaning: str


REPORT = Term("78573-3", "LN", "Ophthalmology Diagnostic study note")
EYE = Term("81745001", "SCT", "Eye")
EYES: dict[Eye, Term] = {
    "R": Term("18944008", "SCT", "Right eye structure"),
    "L": Term("8966001", "SCT", "Left eye structure"),
}
NERVE_HEAD = Term("81016008", "SCT", "Optic nerve head")
SIDES: dict[Eye, Term] = {"R": Term("24028007", "SCT", "Right"), "L": Term("7771000", "SCT", "Left")}
MEASURES: dict[Measure, Term] = {
    "grade": Term("grade", OWN, "Glaucoma screening grade"),
    "vcdr": Term("131257", "DCM", "Cup to disc ratio vertical"),
    "hcdr": Term("131258", "DCM", "Cup to disc ratio horizontal"),
    "cdar": Term("131256", "DCM", "Cup to disc area ratio"),
}
PRESSURES: dict[Eye, Term] = {
    "R": Term("79892-6", "LN", "Right eye Intraocular pressure"),
    "L": Term("79893-4", "LN", "Left eye Intraocular pressure"),
}
OUTCOMES: dict[Outcome, str] = {"refer": "Refer", "no_refer": "No referral", "ungradable": "Ungradable"}


def conclusion(report: PublishedReport) -> str:
    reason = report.referred_for or next(iter(report.reasons), None)
    if reason:
        return f"{REFERRED[reason][1]}.{' Urgent.' * report.urgent}"
    said = "Ungradable." if report.outcome == "ungradable" else "No referral from this visit."
    return f"{said} A finding awaits a senior, who may yet refer." if report.flagged else said


def name_for(publication: Publication, *what: object) -> UUID:
    """The same every time, even after a restore."""
    return uuid5(UUID(publication.uuid), "/".join(map(str, what)))
