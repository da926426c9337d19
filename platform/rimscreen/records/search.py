"""Narrowing the list of studies. Nothing here looks at a score or at a round's stage, which are masked."""

from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from rimscreen.accounts.tables import Site
from rimscreen.core.paging import Paging
from rimscreen.records.tables.patients import Patient, folded
from rimscreen.records.tables.studies import Outcome, Study


class Filters(Paging):
    site: str | None = None
    first_date: date | None = Field(None, description="Of the visit.")
    last_date: date | None = None
    state: Literal["analysing", "ungraded", "graded", "unidentified"] | None = None
    outcome: Outcome | None = None


class Search(Filters):
    patient: str | None = Field(None, max_length=200, description="Part of an id, or words of a name.")


STATES = {
    "analysing": Study.state == "analysing",
    "ungraded": (Study.state == "ready") & Study.outcome.is_(None),
    "graded": Study.outcome.is_not(None),
    "unidentified": Study.patient_id.is_(None),
}


def conditions(search: Search) -> list[sa.ColumnElement[bool]]:
    found = [STATES[search.state]] if search.state else []
    if search.site:
        found.append(Study.site_id.in_(sa.select(Site.id).filter_by(name=search.site)))
    if search.first_date:
        found.append(Study.visit_date >= search.first_date)
    if search.last_date:
        found.append(Study.visit_date <= search.last_date)
    if search.outcome:
        found.append(Study.outcome == search.outcome)
    if text := (search.patient or "").strip():
        kept = sa.func.coalesce(Patient.merged_into_id, Patient.id)
        found.append(Study.patient_id.in_(sa.select(kept).where(patients_like(text)).correlate(None)))
    return found


def patients_like(text: str) -> sa.ColumnElement[bool]:
    words = folded(text).replace(",", " ").split()
    in_name = (Patient.folded_name.contains(word, autoescape=True) for word in words)
    return Patient.identifier.icontains(text, autoescape=True) | sa.and_(sa.literal(bool(words)), *in_name)
