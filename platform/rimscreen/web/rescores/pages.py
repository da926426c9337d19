from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_settle_identities as may_rescore
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.web import forms
from rimscreen.web.access import requires
from rimscreen.web.rescores import api

blueprint = forms.answering(APIBlueprint("rescores", __name__, enable_openapi=False))


@blueprint.get("/batches/rescores")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_rescore)
def index(paging: Paging) -> str:
    return render_template("analysis/rescores.html", page=api.view_rescores(paging))


@blueprint.post("/batches/rescores")
@requires(may_rescore)
def start() -> ResponseReturnValue:
    rescore = api.start(forms.read(api.NewRescore))
    return forms.done(f"Rescoring {counted(rescore.photographs, 'photograph')}.", url_for(".index"))


@blueprint.post("/batches/rescores/<id:rescore_id>/cancel")
@requires(may_rescore)
def cancel(rescore_id: int) -> ResponseReturnValue:
    api.cancel(rescore_id)
    return forms.done("The rescore is cancelled.")


@blueprint.post("/batches/rescores/<id:rescore_id>/retry")
@requires(may_rescore)
def retry(rescore_id: int) -> ResponseReturnValue:
    api.retry(rescore_id)
    return forms.done("They are queued again.")
