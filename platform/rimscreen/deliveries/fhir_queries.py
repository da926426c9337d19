"""Reading a FHIR search's parameters. An unknown one is refused, since it may be meant to narrow it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from rimscreen.core import zone
from rimscreen.core.problems import Problem

USUAL_COUNT, MOST = 50, 500
BY_REFERENCE = ("patient", "subject")
BY_IDENTIFIER = tuple(f"{name}{joint}identifier" for name in BY_REFERENCE for joint in ".:")
MOMENT = re.compile(
    r"(?P<prefix>eq|gt|ge|lt|le)?(?P<day>\d{4}-\d\d-\d\d)"
    r"(?P<time>T\d\d:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d{1,9})?)?(Z|[+ -]\d\d:\d\d)?)?"
)


@dataclass
class FhirQuery:
    patient: str | None = None  # a Patient's id
    identifier: str | None = None  # a patient id, perhaps after a system and a bar
    since: list[datetime] = field(default_factory=list)
    before: list[datetime] = field(default_factory=list)
    count: int = USUAL_COUNT
    after: str | None = None
    times: list[str] = field(default_factory=list)  # as they were given, for the next page's link


def read_query(kind: str, parameters: Iterable[tuple[str, str]]) -> FhirQuery:
    query = FhirQuery()
    references, identifiers = (
        (("_id",), ("identifier",)) if kind == "Patient" else (BY_REFERENCE, BY_IDENTIFIER)
    )
    for name, value in parameters:
        if name in (*references, *identifiers) and (query.patient or query.identifier or not value.strip()):
            raise Problem("Name one patient, once.")
        if name in references:
            query.patient = value.rpartition("/")[2] or value
        elif name in identifiers:
            query.identifier = value
        elif name == "_lastUpdated" and kind != "Patient":
            _narrow(query, value)
        elif name == "_count" and re.fullmatch(r"[1-9][0-9]{0,8}", value):
            query.count = min(int(value), MOST)
        elif name == "_after" and re.fullmatch(r"[0-9]{1,17}-[0-9]{1,9}-[0-9]{1,2}", value):
            query.after = value
        elif not ((name == "_format" and "json" in value) or (name, value) == ("_sort", "_lastUpdated")):
            raise Problem(f"The parameter {name[:40]}, or its value, is not supported. See /fhir/metadata.")
    return query


def _narrow(query: FhirQuery, value: str) -> None:
    """A value stands for all of its day, minute or second."""
    try:
        if not (found := MOMENT.fullmatch(value)) or not 1900 < int(found["day"][:4]) < 3000:
            raise ValueError
        if found["time"]:
            # A plus that was not escaped arrives as a space.
            start = datetime.fromisoformat(found["day"] + found["time"].replace(" ", "+"))
            start = start if start.tzinfo else start.replace(tzinfo=zone.current())
            places = min(len(found["fraction"] or ".") - 1, 6)
            end = start + timedelta(seconds=10**-places if found["seconds"] else 60)
        else:
            day = date.fromisoformat(found["day"])
            start, end = zone.start_of(day), zone.start_of(day + timedelta(days=1))
    except ValueError:
        raise Problem("_lastUpdated should look like gt2026-03-01T09:30:00Z, or ge2026-03-01.") from None
    prefix = found["prefix"] or "eq"
    query.since += {"eq": [start], "ge": [start], "gt": [end]}.get(prefix, [])
    query.before += {"eq": [end], "le": [end], "lt": [start]}.get(prefix, [])
    query.times.append(value)
