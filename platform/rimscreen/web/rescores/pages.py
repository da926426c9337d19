from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_settle_identities as may_rescore
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.operations import rescores
from rimscreen.operations.rescores import NewRescore
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("rescores", __name__, enable_openapi=False)


@blueprint.get("/batches/rescores")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_rescore)
def index(paging: Paging) -> str:
    return render_template(
        "analysis/rescores.html", page=rescores.view_rescores(current.reader(), current.user(), paging)
    )


@blueprint.post("/batches/rescores")
@requires(may_rescore)
def start() -> ResponseReturnValue:
    new, model = forms.read(NewRescore), current.programme().bundle.version
    with current.transaction() as db:
        rescore = rescores.start(db, current.user(), model, new)
    return forms.done(f"Rescoring {counted(rescore.photographs, 'photograph')}.", url_for(".index"))


@blueprint.post("/batches/rescores/<id:rescore_id>/cancel")
@requires(may_rescore)
def cancel(rescore_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        rescores.cancel(db, current.user(), rescore_id)
    return forms.done("The rescore is cancelled.")


@blueprint.post("/batches/rescores/<id:rescore_id>/retry")
@requires(may_rescore)
def retry(rescore_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        rescores.retry(db, current.user(), rescore_id)
    return forms.done("They are queued again.")
