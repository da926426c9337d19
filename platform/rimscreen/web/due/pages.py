from apiflask import APIBlueprint
from flask import render_template
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_administer, may_contact_patients
from rimscreen.accounts.queries import sites_of
from rimscreen.core.formats import counted
from rimscreen.follow_up import recall_notes
from rimscreen.follow_up.recall_notes import NewInterval, NewNote
from rimscreen.records import routine
from rimscreen.records.tables.patients import Patient
from rimscreen.views import due
from rimscreen.views.due import DueWindow, RecallView
from rimscreen.web import current, forms
from rimscreen.web.access import requires

blueprint = APIBlueprint("due", __name__, enable_openapi=False)
blueprint.add_app_template_global(lambda: due, "due_words")


@blueprint.app_template_global()
def recall_of(number: int) -> RecallView:
    """For a page that has already found the patient."""
    return due.present_recall(current.reader(), current.reader().get_one(Patient, number))


@blueprint.get("/due")
@requires(may_contact_patients)
def index() -> str:
    window, months = forms.read(DueWindow), routine.interval(current.reader())
    return render_template(
        "due/index.html",
        view=due.view_due(current.programme(), current.user(), window),
        window=window,
        sites=sites_of(current.reader(), current.user()),
        months=months,
        seen=recall_notes.interval_facts(months),
    )


@blueprint.post("/due/interval")
@requires(may_administer)
def set_interval() -> ResponseReturnValue:
    new = forms.read(NewInterval)
    recall_notes.set_interval(current.programme().database, current.user(), new, forms.seen())
    return forms.done(f"The interval is now {counted(new.months, 'month')}.")


@blueprint.post("/patients/<id:number>/recall")
@requires(may_contact_patients)
def add_note(number: int) -> ResponseReturnValue:
    new = forms.read(NewNote)
    with current.transaction() as db:
        recall_notes.add_note(db, current.user(), number, new)
    words = due.CIRCUMSTANCES[new.circumstance].lower()
    return forms.done(f"Recorded: {words}. You can undo it on the patient's page.")


@blueprint.post("/patients/<id:number>/recall/<id:note_id>/undo")
@requires(may_contact_patients)
def undo_note(number: int, note_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        recall_notes.undo_note(db, current.user(), number, note_id)
    return forms.done("It is undone.")
