import math
from importlib.resources import files

from apiflask import APIBlueprint
from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_read_batches, may_upload
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.intake import batches, limits, names, queries
from rimscreen.intake.reception import Reception, Sent
from rimscreen.views.receipts import LinePaging, present_missing, present_retakes
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.intake import api
from rimscreen.web.intake.reading_api import NewDateOrder
from rimscreen.web.intake.receipt_api import view_receipt, view_retakes
from rimscreen_models.limits import MAX_BYTES

blueprint = forms.answering(APIBlueprint("intake", __name__, enable_openapi=False))

SAMPLE = files("rimscreen.intake") / "sample" / "retina.jpg"
ROWS_ABOVE_THE_FILES = 10


@blueprint.app_template_filter()
def time_left(seconds: int | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return "under a minute left"
    minutes = math.ceil(seconds / 60)
    return (
        f"about {counted(minutes, 'minute') if minutes < 120 else counted(round(minutes / 60), 'hour')} left"
    )


@blueprint.get("/upload")
@requires(may_upload)
def upload() -> str:
    db, user = current.reader(), current.user()
    return render_template(
        "intake/upload.html",
        sites=sites_of(db, user),
        empty=not queries.has_batches(db, user),
        date_order=queries.date_order(db),
        max_bytes=MAX_BYTES,
        limits=limits,
        names=names,
    )


@blueprint.post("/upload/sample")
@requires(may_upload)
def try_sample() -> ResponseReturnValue:
    programme, user = current.programme(), current.user()
    with current.transaction() as db:
        batch = batches.open_batch(db, user, sites_of(db, user)[0].name)
    with SAMPLE.open("rb") as file:
        Reception(programme, user, batch).receive(Sent.of("sample.jpg", file))
    batches.close_batch(programme.database, user, batch.id)
    return redirect(url_for(".show", batch_id=batch.id))


@blueprint.get("/batches")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def index(paging: Paging) -> str:
    return render_template("intake/batches.html", **dict(api.view_batches(paging)))


@blueprint.get("/batches/<id:batch_id>")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@requires(may_read_batches)
def show(batch_id: int, paging: LinePaging) -> str:
    # The counts first: if they say that the batch is finished, the lines read after them are too.
    view = api.view_batch(batch_id)
    above = current.reader(), current.user(), api.find_batch(batch_id), Paging(limit=ROWS_ABOVE_THE_FILES)
    return render_template(
        "intake/batch.html",
        batch=view,
        retakes=present_retakes(*above),
        missing=present_missing(*above),
        receipt=view_receipt(batch_id, paging),
        status=paging.status,
    )


@blueprint.get("/batches/<id:batch_id>/retakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def retakes(batch_id: int, paging: Paging) -> str:
    return render_template("intake/retakes.html", batch_id=batch_id, retakes=view_retakes(batch_id, paging))


@blueprint.post("/batches/<id:batch_id>/cancel")
@requires(may_read_batches)
def cancel(batch_id: int) -> ResponseReturnValue:
    batches.cancel_batch(current.programme().database, current.user(), api.find_batch(batch_id).id)
    return forms.done("The batch is cancelled. What had arrived goes to graders, with or without the model.")


@blueprint.post("/batches/<id:batch_id>/retry")
@requires(may_read_batches)
def retry(batch_id: int) -> ResponseReturnValue:
    return forms.done(f"Queued {counted(api.retry(batch_id), 'photograph')} again.")


@blueprint.get("/settings/dates")
@requires(may_administer)
def date_order() -> str:
    return render_template("intake/dates.html", date_order=queries.date_order(current.reader()))


@blueprint.post("/settings/dates")
@requires(may_administer)
def set_date_order() -> ResponseReturnValue:
    with current.transaction() as db:
        batches.set_date_order(db, current.user(), forms.read(NewDateOrder).date_order)
    return forms.done("The date order is saved.", url_for(".date_order"))
