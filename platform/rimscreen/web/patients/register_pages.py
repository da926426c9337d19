from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_settle_identities
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.records.tables.patients import Patient
from rimscreen.settling import editing, joining, merging, queries
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.patients import register_api as api
from rimscreen.web.patients.settle_pages import UNDOABLE

blueprint = APIBlueprint("register", __name__, enable_openapi=False)


@blueprint.app_template_global()
def works_at(site: str) -> bool:
    """A visit at another site of the register can be read, so its page offers no action."""
    return any(one.name == site for one in sites_of(current.reader(), current.user()))


@blueprint.get("/patients/<id:number>/details")
@requires(may_settle_identities)
def details(number: int) -> ResponseReturnValue:
    patient = queries.get(current.reader(), current.user(), Patient, number)
    if patient.merged_into_id:
        return redirect(url_for("patients.show", number=number))
    current.record_view("patient_viewed", patient_id=patient.id)
    return render_template("patients/edit.html", patient=patient, facts=editing.facts_of(patient))


@blueprint.post("/patients/<id:number>/details")
@requires(may_settle_identities)
def edit(number: int) -> ResponseReturnValue:
    cleared = {name: None for name in editing.WORDS if request.form.get(name) == ""}
    api.edit(number, forms.read(editing.Details, **cleared), forms.seen())
    return forms.done("The details are saved.", url_for("patients.show", number=number))


@blueprint.post("/settle/twins/<id:twins_id>/merge")
@requires(may_settle_identities)
def merge_twins(twins_id: int) -> ResponseReturnValue:
    asked = forms.read(api.Keep)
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
        asked = forms.read(api.Join)
        site, other = asked.sites()
        if site.register_id != other.register_id:
            overlap = joining.overlap_of(current.reader(), site, other)
            values |= {"preview": api.view_join(overlap), "facts": overlap.facts}
        values["asked"] = asked
    return render_template("patients/join.html", sites=sites_of(current.reader(), current.user()), **values)


@blueprint.post("/registers")
@requires(may_administer)
def join() -> ResponseReturnValue:
    asked, database = forms.read(api.Join), current.programme().database
    counts = joining.join_register(database, current.user(), *asked.sites(), forms.seen()).counts
    merged, listed = (
        counted(counts["agree"] + counts["unchecked"], "pair"),
        counted(counts["disagree"], "pair"),
    )
    message = (
        f"{asked.site} now shares the register of {asked.register_of}. Being merged: {merged}. "
        f"For a manager, under Failsafe: {listed}."
    )
    return forms.done(message, url_for(".registers"))
