"""The hospital's answers."""

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_oversee_queue, may_settle_identities
from rimscreen.core.paging import Paging
from rimscreen.follow_up import answer_sheets, answers, diagnosing
from rimscreen.follow_up.answers import Answers
from rimscreen.follow_up.diagnosing import NewDiagnoses
from rimscreen.views.answers import Undiagnosed, view_preview, view_undiagnosed
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("answers_api", __name__, tag="Failsafe")


class Previewed(BaseModel):
    digest: str | None = Field(None, description="The preview's. If it no longer holds, nothing is recorded.")


@blueprint.url_value_preprocessor
def _lift_the_size_limit(endpoint: str | None, _: object) -> None:
    if endpoint in ("answers_api.preview_answers", "answers_api.apply_answers"):
        request.max_content_length = 2 * answer_sheets.MAX_BYTES  # so that the reader can name its limit


@blueprint.post("/answers/preview")
@blueprint.output(Answers)
@requires(may_settle_identities)
def preview_answers() -> Answers:
    """Show what a hospital's CSV or XLSX file, sent as the body, would record. Nothing is changed."""
    return view_preview(current.programme(), current.user(), request.get_data())


@blueprint.post("/answers")
@blueprint.input(Previewed, location="query", arg_name="previewed")
@blueprint.output(Answers)
@requires(may_settle_identities)
def apply_answers(previewed: Previewed) -> Answers:
    """Record the attendances and diagnoses in a hospital's CSV or XLSX file, sent as the body."""
    return answers.apply(current.programme(), current.user(), request.get_data(), previewed.digest)


@blueprint.get("/answers/awaited")
@blueprint.input(Paging, location="query", arg_name="paging")
@blueprint.output(Undiagnosed)
@requires(may_settle_identities)
def list_undiagnosed(paging: Paging) -> Undiagnosed:
    """List the referrals that were attended, and have no diagnosis yet."""
    return view_undiagnosed(current.programme(), current.user(), paging)


@blueprint.post("/studies/<id:study_id>/diagnoses")
@blueprint.input(NewDiagnoses, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_oversee_queue)
def correct_diagnoses(study_id: int, new: NewDiagnoses) -> str:
    """Add or correct the hospital's diagnoses, once the referral has been attended."""
    with current.transaction() as db:
        diagnosing.correct(db, current.user(), study_id, new)
    return ""
