from importlib.resources import files

from apiflask import APIBlueprint
from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_read_batches, may_upload
from rimscreen.accounts.queries import sites_of
from rimscreen.intake import actions, queries
from rimscreen.intake.api import view_batch, view_receipt
from rimscreen.intake.presenters import present_batches
from rimscreen.paging import Paging, page_of
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen_models.limits import MAX_BYTES

blueprint = APIBlueprint("intake", __name__, template_folder="templates", enable_openapi=False)

SAMPLE = files("rimscreen.intake") / "sample" / "retina.jpg"


@blueprint.get("/upload")
@requires(may_upload)
def upload() -> str:
    db, user = current.reader(), current.user()
    return render_template(
        "intake/upload.html",
        sites=sites_of(db, user),
        empty=not queries.has_batches(db, user),
        max_bytes=MAX_BYTES,
    )


@blueprint.post("/upload/sample")
@requires(may_upload)
def try_sample() -> ResponseReturnValue:
    user = current.user()
    with current.transaction() as db:
        batch = actions.open_batch(db, user, sites_of(db, user)[0].name)
    with SAMPLE.open("rb") as file:
        actions.receive(current.programme(), user, batch, "sample.jpg", file)
    with current.transaction() as db:
        actions.close_batch(db, user, batch.id)
    return redirect(url_for(".show", batch_id=batch.id))


@blueprint.get("/batches")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def index(paging: Paging) -> str:
    db = current.reader()
    page = page_of(db, queries.batches_of(current.user()), paging, newest_first=True)
    return render_template("intake/batches.html", batches=present_batches(db, page.rows), next=page.next)


@blueprint.get("/batches/<id:batch_id>")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def show(batch_id: int, paging: Paging) -> str:
    # The counts first: if they say that the batch is finished, the lines read after them are too.
    batch = view_batch(batch_id)
    return render_template("intake/batch.html", batch=batch, receipt=view_receipt(batch_id, paging))
