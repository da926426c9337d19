from apiflask import APIBlueprint
from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.core.formats import counted
from rimscreen.core.paging import Paging
from rimscreen.rights import opt_outs, retention
from rimscreen.rights.opt_outs import OptOut
from rimscreen.rights.retention import NewPeriod, RetentionOrder
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("rights", __name__, enable_openapi=False)
blueprint.add_app_template_global(opt_outs.opt_out_facts)


@blueprint.app_template_global()
def has_opted_out(number: int) -> bool:
    return opt_outs.opt_out_of(current.reader(), current.user(), number).opted_out


@blueprint.post("/patients/<id:number>/research")
@requires(may_settle_identities)
def set_opt_out(number: int) -> ResponseReturnValue:
    new = forms.read(OptOut)
    opt_outs.set_opt_out(current.programme(), current.user(), number, new, forms.seen())
    return forms.done("The opt-out is recorded." if new.opted_out else "The opt-out is taken back.")


@blueprint.get("/retention")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_administer)
def preview(paging: Paging) -> str:
    view = retention.view_preview(current.programme(), current.user(), paging)
    return render_template("rights/retention.html", view=view, seen=retention.period_facts(view.years))


@blueprint.post("/retention")
@requires(may_administer)
def set_period() -> ResponseReturnValue:
    new = forms.read(NewPeriod, years=request.form.get("years") or None)
    with current.transaction() as db:
        retention.set_period(db, current.user(), new, forms.seen())
    return forms.done("The period is saved. It erases nobody by itself.", url_for(".preview"))


@blueprint.post("/retention/erase")
@requires(may_administer)
def erase() -> ResponseReturnValue:
    order = forms.read(RetentionOrder)
    retention.confirm(current.programme(), current.user(), order)
    return forms.done(f"The erasure of {counted(order.count, 'patient')} has begun.", url_for(".preview"))
