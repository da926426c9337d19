"""Each eye across visits, for the patient's page."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from rimscreen.records.tables.studies import EYES
from rimscreen.views.studies import StudyView
from rimscreen_models.results import Eye, Profile


@dataclass(frozen=True)
class Visit:
    day: date
    profile: Profile
    model: str | None
    across: float  # 0 at the patient's first visit, and 1 at the last


def trends_of(studies: Sequence[StudyView]) -> dict[Eye, list[Visit]]:
    """From each visit's leading photograph, wherever the reader may see its score."""
    days = [study.visit_date for study in studies if study.visit_date]
    trends: dict[Eye, list[Visit]] = {eye: [] for eye in EYES}
    for study in studies:
        for eye, photographs in study.eyes.items():
            if study.visit_date and photographs and (assessment := photographs[0].assessment):
                span = (max(days) - min(days)).days
                across = (study.visit_date - min(days)).days / span if span else 0.5
                trends[eye].append(Visit(study.visit_date, assessment.profile, photographs[0].model, across))
    return trends
