from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.settling import editing, joining, merging
from rimscreen.settling.entries import Join, Keep
from rimscreen.views.identities import view_details, view_join
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.patients import UNDOABLE

blueprint = APIBlueprint("register", __name__, enable_openapi=False)


@blueprint.app_template_global()
def works_at(site: str) -> bool:
    """A visit at another site of the register can be read, so its page offers no action."""
    return any(one.name == site for one in sites_of(current.reader(), current.user()))


@blueprint.get("/patients/<id:number>/details")
@requires(may_settle_identities)
def details(number: int) -> ResponseReturnValue:
    patient = view_details(current.programme(), current.user(), number)
    if patient.id != number:
        return redirect(url_for("patients.show", number=number))
    return render_template("patients/edit.html", patient=patient, facts=editing.facts_of(patient))


@blueprint.post("/patients/<id:number>/details")
@requires(may_settle_identities)
def edit(number: int) -> ResponseReturnValue:
    cleared = {name: None for name in editing.WORDS if request.form.get(name) == ""}
    details = forms.read(editing.Details, **cleared)
    with current.transaction() as db:
        editing.edit_patient(db, current.user(), number, details, forms.seen())
    return forms.done("The details are saved.", url_for("patients.show", number=number))


@blueprint.post("/settle/twins/<id:twins_id>/merge")
@requires(may_settle_identities)
def merge_twins(twins_id: int) -> ResponseReturnValue:
    asked = forms.read(Keep)
    with current.transaction() as db:
        merging.merge_twins(db, current.user(), twins_id, asked.keep)
    return forms.done(f"The patients are merged. {UNDOABLE}")


@blueprint.post("/settle/twins/<id:twins_id>/part")
@requires(may_settle_identities)
def part_twins(twins_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        merging.part_twins(db, current.user(), twins_id)
    return forms.done("They stay two patients. If that was wrong, merge them from either one's page.")


@blueprint.get("/registers")
@requires(may_administer)
def registers() -> str:
    """With two sites chosen, the preview."""
    values: dict[str, object] = {"asked": None, "preview": None}
    if request.args.get("site") and request.args.get("register_of"):
        asked = forms.read(Join)
        site, other = joining.sites_in(current.reader(), current.user(), asked)
        if site.register_id != other.register_id:
            overlap = joining.overlap_of(current.reader(), site, other)
            values |= {
                "preview": view_join(current.programme(), current.user(), overlap),
                "facts": overlap.facts,
            }
        values["asked"] = asked
    return render_template("patients/join.html", sites=sites_of(current.reader(), current.user()), **values)


@blueprint.post("/registers")
@requires(may_administer)
def join() -> ResponseReturnValue:
    asked, database = forms.read(Join), current.programme().database
    counts = joining.join_register(database, current.user(), asked, forms.seen()).counts
    merged, listed = (
        counted(counts["agree"] + counts["unchecked"], "pair"),
        counted(counts["disagree"], "pair"),
    )
    message = (
        f"{asked.site} now shares the register of {asked.register_of}. Being merged: {merged}. "
        f"For a manager, under Failsafe: {listed}."
    )
    return forms.done(message, url_for(".registers"))
