from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer
from rimscreen.accounts.queries import sites_of
from rimscreen.core.problems import Problem
from rimscreen.intake import sources
from rimscreen.intake.callers import OUR_AE_TITLE
from rimscreen.intake.sources import NewSource, SourceChange
from rimscreen.views import sources as views
from rimscreen.views.receipts import LinePaging
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("sources", __name__, enable_openapi=False)


@blueprint.context_processor
def _words() -> dict[str, object]:
    return {"our_title": OUR_AE_TITLE, "kinds": views.KINDS, "refusals": views.REFUSALS, "limits": sources}


@blueprint.get("/connections")
@requires(may_administer)
def connections() -> ResponseReturnValue:
    return redirect(url_for(".index"))


@blueprint.get("/connections/sources")
@requires(may_administer)
def index() -> str:
    db = current.reader()
    sites = sites_of(db, current.user())
    return render_template("sources/index.html", **dict(views.present_sources(db)), sites=sites)


@blueprint.post("/connections/sources")
@requires(may_administer)
def add() -> ResponseReturnValue:
    new = forms.read(NewSource)
    with current.transaction() as db:
        source = sources.add_source(db, current.user(), new)
    return forms.done(f"{source.name} may now send photographs.", url_for(".show", source_id=source.id))


@blueprint.get("/connections/sources/<id:source_id>")
@blueprint.input(LinePaging, location="query", arg_name="paging")
@requires(may_administer)
def show(source_id: int, paging: LinePaging) -> str:
    db, user = current.reader(), current.user()
    source = sources.get_source(db, source_id)
    return render_template(
        "sources/source.html",
        source=views.present_source(source),
        facts=sources.source_facts(source),
        receipt=views.view_source_receipt(current.programme(), user, source_id, paging),
        status=paging.status,
        sites=sites_of(db, user),
    )


@blueprint.post("/connections/sources/<id:source_id>")
@requires(may_administer)
def change(source_id: int) -> ResponseReturnValue:
    asked = forms.read(SourceChange, address=request.form.get("address"))
    with current.transaction() as db:
        source = sources.change_source(db, current.user(), source_id, asked, forms.seen())
    what = {None: "saved", True: "switched on", False: "switched off. What it sends is refused"}
    return forms.done(f"{source.name} is {what[asked.enabled]}.")


@blueprint.post("/connections/sources/<id:source_id>/test")
@requires(may_administer)
def try_source(source_id: int) -> ResponseReturnValue:
    found = views.try_source(current.reader(), source_id, ready=current.findings().ready)
    if not found.ok:
        raise Problem(found.message)
    return forms.done(found.message)
