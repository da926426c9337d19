"""Trying a pattern on file names, before anything is sent."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.core.entry import Entry
from rimscreen.intake import queries
from rimscreen.intake.limits import MAX_NAME_LENGTH
from rimscreen.intake.names import is_archive, is_manifest
from rimscreen.intake.patterns import Named, Pattern
from rimscreen_models.names import eye_from_name, is_clutter
from rimscreen_models.results import Eye


class Trial(Entry):
    pattern: str = Field(max_length=200)
    files: list[Annotated[str, Field(max_length=MAX_NAME_LENGTH)]] = Field(max_length=1000)


class NameReading(BaseModel):
    file: str
    patient_id: str | None = Field(description="None if the name does not fit.")
    eye: Eye | None
    visit_date: date | None
    fault: str | None


class PatternPreview(BaseModel):
    files: list[NameReading]


def try_pattern(db: Session, trial: Trial) -> PatternPreview:
    pattern, order = Pattern(trial.pattern), queries.date_order(db)
    readings = []
    for name in trial.files:
        if not (is_clutter(name) or is_manifest(name) or is_archive(name)):
            named = pattern.read(name, order) or Named(None)
            readings.append(
                NameReading(
                    file=name,
                    patient_id=named.patient_identifier,
                    eye=named.eye or eye_from_name(name),
                    visit_date=named.visit_date,
                    fault=named.fault,
                )
            )
    return PatternPreview(files=readings)
