"""Flags, stranded studies, amendments and the protocol's settings."""

from collections.abc import Mapping
from typing import TypeVar

from apiflask import APIBlueprint
from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, ValidationError

from rimscreen.accounts.permissions import may_administer, may_arbitrate, may_oversee_queue
from rimscreen.paging import Paging
from rimscreen.problems import Problem
from rimscreen.review import flags, grades, protocols
from rimscreen.review.entries import EYES, Amendment
from rimscreen.review.oversight_api import Settlement
from rimscreen.review.presenters import present_open_flags, present_stranded
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("oversight", __name__, enable_openapi=False)

Form = TypeVar("Form", bound=BaseModel)


@blueprint.get("/oversight")
@blueprint.input(Paging, location="query", arg_name="paging")
@requires(may_oversee_queue)
def index(paging: Paging) -> str:
    db, user = current.reader(), current.user()
    return render_template(
        "review/oversight.html",
        flags=present_open_flags(db, user) if may_arbitrate(user) else None,
        stranded=present_stranded(db, user, paging),
    )


@blueprint.post("/flags/<id:flag_id>/open")
@requires(may_arbitrate)
def open_flag(flag_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        flag = flags.open_flag(db, current.user(), flag_id)
    return redirect(url_for("studies.show", study_id=flag.study_id))


@blueprint.post("/flags/<id:flag_id>/settle")
@requires(may_arbitrate)
def settle_flag(flag_id: int) -> ResponseReturnValue:
    settlement = _checked(Settlement, {"action": request.form["action"]})
    with current.transaction() as db:
        flags.settle(db, current.user(), flag_id, settlement.action)
    flash("The flag is settled.", "good")
    return redirect(url_for(".index"))


@blueprint.post("/studies/<id:study_id>/amend")
@requires(may_arbitrate)
def amend(study_id: int) -> ResponseReturnValue:
    form = request.form
    eyes = {eye: {"grade": form[eye], "reason": form.get(f"{eye}-reason")} for eye in EYES}
    amendment = _checked(Amendment, {"eyes": eyes, "reason": form["reason"], "round": form["round"]})
    with current.transaction() as db:
        grades.amend(db, current.user(), study_id, amendment)
    flash("The outcome is amended.", "good")
    return redirect(url_for("studies.show", study_id=study_id))


@blueprint.get("/settings")
@requires(may_administer)
def settings() -> str:
    return render_template("review/settings.html", rules=protocols.rules_in_force(current.reader()))


@blueprint.post("/settings")
@requires(may_administer)
def change_settings() -> ResponseReturnValue:
    form = request.form
    shares = {
        name: form.get(name, type=lambda percent: float(percent) / 100)
        for name in ("sample_rate", "triage_risk")
    }
    others = {
        "name": form["name"],
        "deadline_days": form["deadline_days"],
        "model_first": "model_first" in form,
    }
    rules = _checked(protocols.Rules, {**shares, **others})
    with current.transaction() as db:
        protocols.change_rules(db, current.user(), rules)
    flash("The settings are saved.", "good")
    return redirect(url_for(".settings"))


def _checked(form: type[Form], fields: Mapping[str, object]) -> Form:
    try:
        return form.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(f"{str(fault['loc'][0]).replace('_', ' ').capitalize()}: {fault['msg']}.") from None
