from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.core.database import now
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.web import forms
from rimscreen.web.access import requires
from rimscreen.web.operations import api

blueprint = forms.answering(APIBlueprint("workers", __name__, enable_openapi=False))


@blueprint.get("/workers")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_administer)
def index(paging: Paging) -> str:
    return render_template(
        "operations/workers.html", status=api.view_status(), failed=api.view_failed(paging), now=now()
    )


@blueprint.post("/workers/retry")
@requires(may_administer)
def retry() -> ResponseReturnValue:
    retried = api.retry(forms.read(api.Retry))
    return forms.done(f"Queued {counted(retried.jobs, 'job')} again.", url_for(".index"))
