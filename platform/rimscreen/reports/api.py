from apiflask import APIBlueprint

from rimscreen.accounts.permissions import may_read_reports
from rimscreen.reports.queries import ProgrammeReport, programme_report
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("reports_api", __name__, tag="Reports")


@blueprint.get("/reports/programme")
@blueprint.output(ProgrammeReport)
@requires(may_read_reports)
def get_programme_report() -> ProgrammeReport:
    """Count the photographs, analyses, studies and outcomes at your sites."""
    return programme_report(current.reader(), current.user())
