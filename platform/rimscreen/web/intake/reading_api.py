"""How file names and dates are read."""

from datetime import date
from typing import Annotated

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import any_user, may_administer, may_upload
from rimscreen.core.entry import Entry
from rimscreen.intake import batches, queries
from rimscreen.intake.entries import NewDateOrder
from rimscreen.intake.limits import MAX_NAME_LENGTH
from rimscreen.intake.names import is_archive, is_manifest
from rimscreen.intake.patterns import Named, Pattern
from rimscreen.records.tables.intake import DateOrder
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.names import eye_from_name, is_clutter
from rimscreen_models.results import Eye

blueprint = APIBlueprint("reading_api", __name__, tag="Intake")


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


class DateOrderView(BaseModel):
    date_order: DateOrder | None


@blueprint.post("/patterns/preview")
@blueprint.input(Trial, arg_name="trial")
@blueprint.output(PatternPreview)
@requires(may_upload)
def preview_pattern(trial: Trial) -> PatternPreview:
    """Show what a pattern would read in these file names. Nothing is stored."""
    pattern, order = Pattern(trial.pattern), queries.date_order(current.reader())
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


@blueprint.get("/settings/dates")
@blueprint.output(DateOrderView)
@requires(any_user)
def get_date_order() -> DateOrderView:
    """Get how the programme reads a date such as 01/02/2024."""
    return DateOrderView(date_order=queries.date_order(current.reader()))


@blueprint.post("/settings/dates")
@blueprint.input(NewDateOrder, arg_name="new")
@blueprint.output(DateOrderView)
@requires(may_administer)
def set_date_order(new: NewDateOrder) -> DateOrderView:
    """Set how the programme reads a date such as 01/02/2024."""
    with current.transaction() as db:
        batches.set_date_order(db, current.user(), new.date_order)
    return DateOrderView(date_order=new.date_order)
