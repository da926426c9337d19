"""Narrowing the list of studies. Nothing here looks at a score or at a round's stage, which are masked."""

from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from rimscreen.accounts.tables import Site
from rimscreen.core.days import check_order
from rimscreen.core.paging import Paging
from rimscreen.records.tables.patients import Patient, folded, key_of
from rimscreen.records.tables.studies import Outcome, Study


class StudyFilters(Paging):
    site: str | None = None
    first_date: date | None = Field(None, description="Of the visit.")
    last_date: date | None = None
    state: Literal["analysing", "ungraded", "graded", "unidentified", "history"] | None = None
    outcome: Outcome | None = None


class StudySearch(StudyFilters):
    patient: str | None = Field(None, max_length=200, description="Part of an id, or words of a name.")


STATES = {
    "analysing": Study.state == "analysing",
    "ungraded": (Study.state == "ready") & Study.outcome.is_(None),
    "graded": Study.outcome.is_not(None),
    "history": Study.purpose == "history",
    "unidentified": Study.patient_id.is_(None),
}


def conditions(search: StudySearch) -> list[sa.ColumnElement[bool]]:
    check_order(search.first_date, search.last_date)
    found = [STATES[search.state]] if search.state else []
    if search.state != "history" and (search.state or not search.patient):  # a patient's is found with them
        found.append(Study.purpose == "screening")
    if search.site:
        found.append(Study.site_id.in_(sa.select(Site.id).filter_by(name=search.site)))
    if search.first_date:
        found.append(Study.visit_date >= search.first_date)
    if search.last_date:
        found.append(Study.visit_date <= search.last_date)
    if search.outcome:
        found.append(Study.outcome == search.outcome)
    if text := (search.patient or "").strip():
        found.append(Study.patient_id.in_(_with_survivors(patients_like(text))))
    return found


def patients_like(text: str) -> sa.ColumnElement[bool]:
    key = key_of(text)
    return (Patient.key.contains(key, autoescape=True) if key else sa.false()) | named_like(text)


def named_like(text: str) -> sa.ColumnElement[bool]:
    words = folded(text).replace(",", " ").split()
    return sa.and_(
        sa.literal(bool(words)), *(Patient.folded_name.contains(word, autoescape=True) for word in words)
    )


def _with_survivors(which: sa.ColumnElement[bool]) -> sa.Select[int]:
    """The patients, those whom they were merged into, and so on."""
    links = sa.select(Patient.id, Patient.merged_into_id).correlate(None)
    chain = links.where(which).cte(recursive=True, nesting=True)
    chain = chain.union(links.join(chain, chain.c.merged_into_id == Patient.id))
    return sa.select(chain.c.id)
