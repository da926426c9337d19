from apiflask import APIBlueprint
from flask import Response

from rimscreen.accounts.permissions import may_administer, may_contact_patients
from rimscreen.follow_up import recall_notes
from rimscreen.follow_up.recall_notes import Interval, NewInterval, NewNote
from rimscreen.records import routine
from rimscreen.views import due
from rimscreen.views.due import DueFilter, DueList, DueRow, DueWindow, NoteView, RecallView
from rimscreen.web import current
from rimscreen.web.access import requires
from rimscreen.web.downloads import A_FILE, csv_download

blueprint = APIBlueprint("due_api", __name__, tag="Routine recall")


@blueprint.get("/due")
@blueprint.input(DueWindow, location="query", arg_name="window")
@blueprint.output(DueList)
@requires(may_contact_patients)
def list_due(window: DueWindow) -> DueList:
    """List the patients who are due or overdue."""
    return due.view_due(current.programme(), current.user(), window)


@blueprint.get("/due.csv")
@blueprint.input(DueFilter, location="query", arg_name="asked")
@blueprint.output(A_FILE, content_type="text/csv")
@requires(may_contact_patients)
def download_due(asked: DueFilter) -> Response:
    """Download the whole list, with addresses."""
    return csv_download("due", DueRow, due.export_due(current.programme(), current.user(), asked))


@blueprint.get("/due/interval")
@blueprint.output(Interval)
@requires(may_contact_patients)
def get_interval() -> Interval:
    """Get the programme's interval."""
    return Interval(months=routine.interval(current.reader()))


@blueprint.post("/due/interval")
@blueprint.input(NewInterval, arg_name="new")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def set_interval(new: NewInterval) -> str:
    """Set the programme's interval."""
    recall_notes.set_interval(current.programme().database, current.user(), new)
    return ""


@blueprint.get("/patients/<id:number>/recall")
@blueprint.output(RecallView)
@requires(may_contact_patients)
def get_recall(number: int) -> RecallView:
    """Get when a patient is due, or why they are not, and what has been noted."""
    return due.view_recall(current.programme(), current.user(), number)


@blueprint.post("/patients/<id:number>/recall")
@blueprint.input(NewNote, arg_name="new")
@blueprint.output(NoteView, status_code=201)
@requires(may_contact_patients)
def add_recall_note(number: int, new: NewNote) -> NoteView:
    """Record non-attendance, opting out, moving away, death, or care and discharge by the eye clinic."""
    with current.transaction() as db:
        return due.present_note(recall_notes.add_note(db, current.user(), number, new))


@blueprint.post("/patients/<id:number>/recall/<id:note_id>/undo")
@blueprint.output({}, status_code=204)
@requires(may_contact_patients)
def undo_recall_note(number: int, note_id: int) -> str:
    """Take back what was recorded."""
    with current.transaction() as db:
        recall_notes.undo_note(db, current.user(), number, note_id)
    return ""
