import math

from apiflask import APIBlueprint
from flask import Response, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_read_batches, may_settle_identities, may_upload
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.core.keys import PictureSize
from rimscreen.core.paging import Paging
from rimscreen.intake import batches, limits, names, queries
from rimscreen.intake.entries import NewDateOrder
from rimscreen.intake.sample import send_sample
from rimscreen.views.batches import view_batches, view_retakes, view_whole_batch
from rimscreen.views.pictures import view_held_picture
from rimscreen.views.receipts import LinePaging
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen_models.limits import MAX_BYTES

blueprint = APIBlueprint("intake", __name__, enable_openapi=False)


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
    return redirect(url_for(".show", batch_id=send_sample(current.programme(), current.user())))


@blueprint.get("/batches")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def index(paging: Paging) -> str:
    return render_template(
        "intake/batches.html", **dict(view_batches(current.programme(), current.user(), paging))
    )


@blueprint.get("/batches/<id:batch_id>")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@requires(may_read_batches)
def show(batch_id: int, paging: LinePaging) -> str:
    whole = view_whole_batch(current.programme(), current.user(), batch_id, paging)
    return render_template("intake/batch.html", **dict(whole), status=paging.status)


@blueprint.get("/batches/<id:batch_id>/retakes")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_read_batches)
def retakes(batch_id: int, paging: Paging) -> str:
    return render_template(
        "intake/retakes.html",
        batch_id=batch_id,
        retakes=view_retakes(current.programme(), current.user(), batch_id, paging),
    )


@blueprint.post("/batches/<id:batch_id>/cancel")
@requires(may_read_batches)
def cancel(batch_id: int) -> ResponseReturnValue:
    batches.cancel_batch(current.programme().database, current.user(), batch_id)
    return forms.done("The batch is cancelled. What had arrived goes to graders, with or without the model.")


@blueprint.post("/batches/<id:batch_id>/retry")
@requires(may_read_batches)
def retry(batch_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        count = batches.retry_batch(db, current.user(), batch_id)
    return forms.done(f"Queued {counted(count, 'photograph')} again.")


@blueprint.get("/held/<id:line_id>/<any(view, thumbnail):size>.jpg")
@requires(may_settle_identities)
def held_picture(line_id: int, size: PictureSize) -> Response:
    return Response(
        view_held_picture(current.programme(), current.user(), line_id, size), mimetype="image/jpeg"
    )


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
