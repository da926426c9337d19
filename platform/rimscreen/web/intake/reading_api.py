"""How file names and dates are read."""

from apiflask import APIBlueprint
from pydantic import BaseModel

from rimscreen.accounts.permissions import any_user, may_administer, may_upload
from rimscreen.intake import batches, queries
from rimscreen.intake.entries import NewDateOrder
from rimscreen.intake.trials import PatternPreview, Trial, try_pattern
from rimscreen.records.tables.intake import DateOrder
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("reading_api", __name__, tag="Intake")


class DateOrderView(BaseModel):
    date_order: DateOrder | None


@blueprint.post("/patterns/preview")
@blueprint.input(Trial, arg_name="trial")
@blueprint.output(PatternPreview)
@requires(may_upload)
def preview_pattern(trial: Trial) -> PatternPreview:
    """Show what a pattern would read in these file names. Nothing is stored."""
    return try_pattern(current.reader(), trial)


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
