"""Test sets, attempts at them, and each grader's own figures."""

from apiflask import APIBlueprint
from flask import Response, jsonify
from pydantic import BaseModel, Field

from rimscreen.accounts.permissions import may_arbitrate, may_grade
from rimscreen.core.database import MAX_ID
from rimscreen.grading import attempts, case_sets, trainees
from rimscreen.grading.entries import Impression
from rimscreen.reports.attempt_marks import AttemptView, view_attempt
from rimscreen.reports.own_figures import GraderRecord, GraderView, view_grader
from rimscreen.views.case_sets import (
    CaseToGrade,
    SetSummary,
    SetView,
    present_sets,
    view_case_to_grade,
    view_set,
)
from rimscreen.views.reviews import Workload
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("training_api", __name__, tag="Training")


class ItsId(BaseModel):
    id: int


class GoingOn(BaseModel):
    after: int | None = Field(None, ge=0, le=MAX_ID)


class CasesAdded(BaseModel):
    added: int


class SetList(BaseModel):
    test_sets: list[SetSummary]


class GraderList(BaseModel):
    graders: list[GraderView]


@blueprint.get("/test-sets")
@blueprint.output(SetList)
@requires(may_grade)
def list_sets() -> SetList:
    """List the test sets that you may take, or as a senior, change."""
    return SetList(test_sets=present_sets(current.reader(), current.user()))


@blueprint.post("/test-sets")
@blueprint.input(case_sets.NewSet, arg_name="new")
@blueprint.output(ItsId, status_code=201)
@requires(may_arbitrate)
def add_set(new: case_sets.NewSet) -> ItsId:
    """Add an empty test set, for the graders of your sites."""
    with current.transaction() as db:
        return ItsId(id=case_sets.add_set(db, current.user(), new).id)


@blueprint.get("/test-sets/<id:set_id>")
@blueprint.output(SetView)
@requires(may_arbitrate)
def get_set(set_id: int) -> SetView:
    """Get a test set, with its cases and their answers."""
    return view_set(current.programme(), current.user(), set_id)


@blueprint.post("/test-sets/<id:set_id>/state")
@blueprint.input(case_sets.SetState, arg_name="state")
@blueprint.output({}, status_code=204)
@requires(may_arbitrate)
def set_state(set_id: int, state: case_sets.SetState) -> str:
    """Open a test set to graders, or close it. An attempt that has begun can still be finished."""
    with current.transaction() as db:
        case_sets.set_state(db, current.user(), set_id, state)
    return ""


@blueprint.post("/test-sets/<id:set_id>/cases")
@blueprint.input(case_sets.NewCase, arg_name="new")
@blueprint.output(CasesAdded)
@requires(may_arbitrate)
def add_case(set_id: int, new: case_sets.NewCase) -> CasesAdded:
    """Add a finished study. Its final grade is the agreed answer, until you change that."""
    with current.transaction() as db:
        return CasesAdded(added=case_sets.add_case(db, current.user(), set_id, new))


@blueprint.post("/test-sets/<id:set_id>/draw")
@blueprint.input(case_sets.Draw, arg_name="wanted")
@blueprint.output(CasesAdded)
@requires(may_arbitrate)
def draw(set_id: int, wanted: case_sets.Draw) -> CasesAdded:
    """Add finished studies at random."""
    with current.transaction() as db:
        return CasesAdded(added=case_sets.draw(db, current.user(), set_id, wanted))


@blueprint.post("/test-cases/<id:case_id>")
@blueprint.input(case_sets.Teaching, arg_name="teaching")
@blueprint.output({}, status_code=204)
@requires(may_arbitrate)
def teach(case_id: int, teaching: case_sets.Teaching) -> str:
    """Set a case's agreed answer and teaching note."""
    with current.transaction() as db:
        case_sets.teach(db, current.user(), case_id, teaching)
    return ""


@blueprint.post("/test-cases/<id:case_id>/remove")
@blueprint.output({}, status_code=204)
@requires(may_arbitrate)
def remove_case(case_id: int) -> str:
    """Take a case out of its set, and out of every attempt."""
    with current.transaction() as db:
        case_sets.remove_case(db, current.user(), case_id)
    return ""


@blueprint.post("/test-sets/<id:set_id>/attempts")
@blueprint.output(ItsId)
@requires(may_grade)
def begin(set_id: int) -> ItsId:
    """Begin an attempt. Until it is finished, this call gives it again."""
    with current.transaction() as db:
        return ItsId(id=attempts.begin(db, current.user(), set_id).id)


@blueprint.post("/attempts/<id:attempt_id>/next")
@blueprint.input(GoingOn, location="query", arg_name="place")
@blueprint.output(ItsId)
@blueprint.doc(responses={204: "No case is left"})
@requires(may_grade)
def next_answer(attempt_id: int, place: GoingOn) -> Response:
    """Get the id of the next answer that you owe, other than `after`."""
    with current.transaction() as db:
        answer = attempts.next_answer(db, current.user(), attempt_id, place.after)
    return jsonify(id=answer.id) if answer else Response(status=204)


@blueprint.get("/attempts/<id:attempt_id>/workload")
@blueprint.output(Workload)
@requires(may_grade)
def get_workload(attempt_id: int) -> Workload:
    """Count the cases that you have yet to answer."""
    db = current.reader()
    left = attempts.unanswered(db, attempts.own_attempt(db, current.user(), attempt_id))
    return Workload(waiting=len(left), flags=None)


@blueprint.get("/test-answers/<id:answer_id>")
@blueprint.output(CaseToGrade)
@requires(may_grade)
def get_case(answer_id: int) -> CaseToGrade:
    """Get the case for an answer that you owe."""
    return view_case_to_grade(current.programme(), current.user(), answer_id)


@blueprint.post("/test-answers/<id:answer_id>/grade")
@blueprint.input(Impression, arg_name="entry")
@blueprint.output({}, status_code=204)
@requires(may_grade)
def give_answer(answer_id: int, entry: Impression) -> str:
    """Answer a case. It cannot be changed afterwards."""
    with current.transaction() as db:
        attempts.give_answer(db, current.user(), answer_id, entry)
    return ""


@blueprint.get("/attempts/<id:attempt_id>")
@blueprint.output(AttemptView)
@requires(may_grade)
def get_attempt(attempt_id: int) -> AttemptView:
    """Get an attempt. Once it is finished, that has its sensitivity, specificity and each case's answer."""
    return view_attempt(current.programme(), current.user(), attempt_id)


@blueprint.get("/graders")
@blueprint.output(GraderList)
@requires(may_grade)
def list_graders() -> GraderList:
    """List those whose figures you may see: yourself, or for a senior, all who grade at your sites."""
    graders = trainees.graders_under(current.reader(), current.user())
    return GraderList(graders=[GraderView.model_validate(one) for one in graders])


@blueprint.get("/graders/<id:grader_id>")
@blueprint.input(GoingOn, location="query", arg_name="place")
@blueprint.output(GraderRecord)
@requires(may_grade)
def get_grader(grader_id: int, place: GoingOn) -> GraderRecord:
    """Get a grader's figures, attempts and overruled grades. `after` is the last page's `overruled.next`."""
    return view_grader(current.programme(), current.user(), grader_id, place.after)


@blueprint.post("/graders/<id:grader_id>/trainee")
@blueprint.output(GraderView)
@requires(may_arbitrate)
def begin_training(grader_id: int) -> GraderView:
    """Make a grader a trainee, whose every grade is read again."""
    with current.transaction() as db:
        return GraderView.model_validate(trainees.begin_training(db, current.user(), grader_id))


@blueprint.post("/graders/<id:grader_id>/sign-off")
@blueprint.output(GraderView)
@requires(may_arbitrate)
def sign_off(grader_id: int) -> GraderView:
    """Sign a trainee off."""
    with current.transaction() as db:
        return GraderView.model_validate(trainees.sign_off(db, current.user(), grader_id))
