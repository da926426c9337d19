from apiflask import APIBlueprint
from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.core.database import now
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.operations import actions, queries
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("workers", __name__, enable_openapi=False)


@blueprint.get("/workers")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_administer)
def index(paging: Paging) -> str:
    status = queries.status(current.reader(), current.findings(), current.programme().bundle.version)
    failed = queries.failed_jobs(current.reader(), paging)
    return render_template("operations/workers.html", status=status, failed=failed, now=now())


@blueprint.post("/workers/retry")
@requires(may_administer)
def retry() -> ResponseReturnValue:
    which = forms.read(actions.Retry)
    with current.transaction() as db:
        count = actions.retry_failed(db, current.user(), which.job_id)
    return forms.done(f"Queued {counted(count, 'job')} again.", url_for(".index"))
