"""Each eye across visits, for the patient's page."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from rimscreen.records.tables.studies import EYES
from rimscreen.views.studies import StudyView
from rimscreen_models.results import Eye, Profile, Range


@dataclass(frozen=True)
class TrendPoint:
    day: date
    profile: Profile
    model: str | None
    healthy: Range | None
    across: float  # 0 at the patient's first visit, and 1 at the last


def trends_of(studies: Sequence[StudyView]) -> dict[Eye, list[TrendPoint]]:
    """From each visit's result, wherever the reader may see its figures."""
    days = [study.visit_date for study in studies if study.visit_date]
    trends: dict[Eye, list[TrendPoint]] = {eye: [] for eye in EYES}
    for study in studies:
        for eye, photographs in study.decided.items():
            if study.visit_date and photographs and (figures := photographs[0].figures):
                span, first = (max(days) - min(days)).days, photographs[0]
                across = (study.visit_date - min(days)).days / span if span else 0.5
                trends[eye].append(
                    TrendPoint(study.visit_date, figures.profile, first.model, first.healthy, across)
                )
    return trends
