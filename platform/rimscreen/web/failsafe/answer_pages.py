from apiflask import APIBlueprint
from flask import render_template, request
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_oversee_queue, may_settle_identities
from rimscreen.core.paging import Paging
from rimscreen.follow_up import diagnosing
from rimscreen.follow_up.diagnosing import NewDiagnoses
from rimscreen.records.diagnoses import CONDITIONS
from rimscreen.views.answers import view_undiagnosed
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("answers", __name__, enable_openapi=False)
blueprint.add_app_template_global(diagnosing.diagnosis_facts)
blueprint.add_app_template_global(lambda: CONDITIONS, "conditions")


@blueprint.get("/failsafe/answers")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_settle_identities)
def index(paging: Paging) -> str:
    awaited = view_undiagnosed(current.programme(), current.user(), paging)
    return render_template("failsafe/answers.html", awaited=awaited)


@blueprint.post("/studies/<id:study_id>/diagnoses")
@requires(may_oversee_queue)
def correct(study_id: int) -> ResponseReturnValue:
    cleared = {side: None for side in ("right", "left") if request.form.get(side) == ""}
    new = forms.read(NewDiagnoses, **cleared)
    with current.transaction() as db:
        diagnosing.correct(db, current.user(), study_id, new, forms.seen())
    return forms.done(f"The diagnoses of study {study_id} are saved.")
