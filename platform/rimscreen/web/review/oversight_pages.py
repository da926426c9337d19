"""Flags, amendments and the protocol's settings."""

from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_arbitrate
from rimscreen.grading import flags, grades, protocols
from rimscreen.grading.entries import Amendment, Settlement
from rimscreen.records.examinations import has_raised_pressure
from rimscreen.records.tables.studies import EYES
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("oversight", __name__, enable_openapi=False)


@blueprint.post("/flags/<id:flag_id>/open")
@requires(may_arbitrate)
def open_flag(flag_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        flag = flags.open_flag(db, current.user(), flag_id)
    return redirect(url_for("studies.show", study_id=flag.study_id))


@blueprint.post("/flags/<id:flag_id>/settle")
@requires(may_arbitrate)
def settle_flag(flag_id: int) -> ResponseReturnValue:
    settlement = forms.read(Settlement)
    with current.transaction() as db:
        flags.settle(db, current.user(), flag_id, settlement)
    return forms.done("The flag is settled.", url_for("failsafe.index"))


@blueprint.post("/studies/<id:study_id>/amend")
@requires(may_arbitrate)
def amend(study_id: int) -> ResponseReturnValue:
    form = request.form
    eyes = {eye: {"grade": form[eye], "reason": form.get(f"{eye}-reason")} for eye in EYES}
    said = {"other_disease": "other_disease" in form, "review_months": form.get("review_months") or None}
    amendment = forms.read(Amendment, eyes=eyes, **said)
    with current.transaction() as db:
        grades.amend(db, current.user(), study_id, amendment)
        stands = " The patient is still referred for their pressure." * has_raised_pressure(db, study_id)
    return forms.done(f"The outcome is amended.{stands}", url_for("studies.show", study_id=study_id))


@blueprint.get("/settings")
@requires(may_administer)
def settings() -> str:
    rules = protocols.rules_in_force(current.reader())
    return render_template("review/settings.html", rules=rules, seen=protocols.rule_facts(rules))


@blueprint.post("/settings")
@requires(may_administer)
def change_settings() -> ResponseReturnValue:
    form = request.form
    shares = {
        name: form.get(name, type=lambda percent: float(percent) / 100)
        for name in ("sample_rate", "triage_risk")
    }
    rules = forms.read(protocols.Rules, **shares, model_first="model_first" in form)
    with current.transaction() as db:
        protocols.adjust_rules(db, current.user(), rules, forms.seen())
    return forms.done("The settings are saved.", url_for(".settings"))
