"""The calls of seniors, managers and administrators."""

from apiflask import APIBlueprint
from flask import Response
from pydantic import BaseModel

from rimscreen.accounts.permissions import may_administer, may_arbitrate, may_oversee_queue, may_read_reports
from rimscreen.grading import flags, grades, protocols
from rimscreen.grading.entries import Amendment, Settlement
from rimscreen.grading.protocols import Rules
from rimscreen.reports import corrections_export
from rimscreen.views.grades import FlagView
from rimscreen.views.reviews import OpenFlag, Recorded, present_open_flags
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import download

blueprint = APIBlueprint("oversight_api", __name__, tag="Review")


class FlagList(BaseModel):
    flags: list[OpenFlag]


@blueprint.post("/studies/<id:study_id>/amendments")
@blueprint.input(Amendment, arg_name="amendment")
@blueprint.output(Recorded, status_code=201)
@requires(may_arbitrate)
def amend(study_id: int, amendment: Amendment) -> Recorded:
    """Amend a final outcome, or withdraw a referral, with a reason. The earlier grades stay."""
    with current.transaction() as db:
        grade = grades.amend(db, current.user(), study_id, amendment)
    return Recorded(id=grade.id, study_id=study_id)


@blueprint.get("/flags")
@blueprint.output(FlagList)
@requires(may_arbitrate)
def list_flags() -> FlagList:
    """List the first 1,000 flags that wait for a senior, the urgent first."""
    return FlagList(flags=present_open_flags(current.reader(), current.user()))


@blueprint.post("/flags/<id:flag_id>/open")
@blueprint.output(FlagView)
@requires(may_arbitrate)
def open_flag(flag_id: int) -> FlagView:
    """Read a flag. You then see its study's grades, so you are not offered it for a blind grade."""
    with current.transaction() as db:
        flag = flags.open_flag(db, current.user(), flag_id)
    return FlagView.model_validate(flag)


@blueprint.post("/flags/<id:flag_id>/settle")
@blueprint.input(Settlement, arg_name="settlement")
@blueprint.output(FlagView)
@requires(may_arbitrate)
def settle_flag(flag_id: int, settlement: Settlement) -> FlagView:
    """Record what was done about a flag, and refer the patient for it if need be."""
    with current.transaction() as db:
        flag = flags.settle(db, current.user(), flag_id, settlement)
    return FlagView.model_validate(flag)


@blueprint.get("/protocol")
@blueprint.output(Rules)
@requires(may_oversee_queue)
def get_protocol() -> Rules:
    """Get the settings for grading."""
    return protocols.rules_in_force(current.reader())


@blueprint.post("/protocol")
@blueprint.input(Rules, arg_name="rules")
@blueprint.output(Rules)
@requires(may_administer)
def change_protocol(rules: Rules) -> Rules:
    """Change the settings for grading. Those that you leave out stay as they are."""
    with current.transaction() as db:
        return protocols.adjust_rules(db, current.user(), rules)


@blueprint.get("/corrections.zip")
@requires(may_read_reports)
def export_corrections() -> Response:
    """Download graders' corrected outlines, with their photographs, as a set for `recalibrate`."""
    pieces = corrections_export.export_corrections(current.programme(), current.user())
    return download(pieces, "corrections.zip", "application/zip")
