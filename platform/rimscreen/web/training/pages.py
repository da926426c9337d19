from apiflask import APIBlueprint
from flask import Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_arbitrate, may_grade
from rimscreen.core.database import MAX_ID
from rimscreen.core.formats import counted
from rimscreen.core.keys import PictureSize
from rimscreen.grading import attempts, case_sets, trainees
from rimscreen.records.tables.studies import EYES
from rimscreen.reports.attempt_marks import view_attempt
from rimscreen.reports.own_figures import view_grader
from rimscreen.views.case_sets import as_review, present_sets, view_case_picture, view_case_to_grade, view_set
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen_models.results import Eye

blueprint = APIBlueprint("training", __name__, enable_openapi=False)


@blueprint.get("/training")
@requires(may_grade)
def index() -> str:
    db, user = current.reader(), current.user()
    return render_template(
        "training/index.html", sets=present_sets(db, user), graders=trainees.graders_under(db, user)
    )


@blueprint.get("/training/graders/<id:grader_id>")
@requires(may_grade)
def grader(grader_id: int) -> str:
    after = min(max(request.args.get("after", 0, int), 0), MAX_ID)
    return render_template(
        "training/grader.html", grader=view_grader(current.programme(), current.user(), grader_id, after)
    )


@blueprint.post("/training/graders/<id:grader_id>/trainee")
@requires(may_arbitrate)
def begin_training(grader_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        name = trainees.begin_training(db, current.user(), grader_id).shown_name
    return forms.done(f"{name} is a trainee. Each of their grades will be read again.")


@blueprint.post("/training/graders/<id:grader_id>/sign-off")
@requires(may_arbitrate)
def sign_off(grader_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        name = trainees.sign_off(db, current.user(), grader_id).shown_name
    return forms.done(f"{name} is signed off, and now grades like anyone else.")


@blueprint.post("/training/sets")
@requires(may_arbitrate)
def add_set() -> ResponseReturnValue:
    new = forms.read(case_sets.NewSet)
    with current.transaction() as db:
        added = case_sets.add_set(db, current.user(), new)
    return forms.done("Now add its cases.", url_for(".show_set", set_id=added.id))


@blueprint.get("/training/sets/<id:set_id>")
@requires(may_arbitrate)
def show_set(set_id: int) -> str:
    shown = view_set(current.programme(), current.user(), set_id)
    return render_template("training/set.html", set=shown, case_facts=case_sets.case_facts)


@blueprint.post("/training/sets/<id:set_id>/state")
@requires(may_arbitrate)
def set_state(set_id: int) -> ResponseReturnValue:
    state = forms.read(case_sets.SetState)
    with current.transaction() as db:
        case_sets.set_state(db, current.user(), set_id, state)
    return forms.done("Graders can now take it." if state.open else "Nobody can begin it now.")


@blueprint.post("/training/sets/<id:set_id>/cases")
@requires(may_arbitrate)
def add_case(set_id: int) -> ResponseReturnValue:
    new = forms.read(case_sets.NewCase)
    with current.transaction() as db:
        added = case_sets.add_case(db, current.user(), set_id, new)
    return forms.done(f"Added {counted(added, 'case')}.")


@blueprint.post("/training/sets/<id:set_id>/draw")
@requires(may_arbitrate)
def draw(set_id: int) -> ResponseReturnValue:
    wanted = forms.read(case_sets.Draw)
    with current.transaction() as db:
        added = case_sets.draw(db, current.user(), set_id, wanted)
    short = " Your sites have no more of those." * (added < sum(wanted.model_dump().values()))
    return forms.done(f"Added {counted(added, 'case')}.{short}")


@blueprint.post("/training/cases/<id:case_id>")
@requires(may_arbitrate)
def teach(case_id: int) -> ResponseReturnValue:
    teaching = forms.read(
        case_sets.Teaching, agreed={eye: request.form[eye] for eye in EYES if eye in request.form}
    )
    with current.transaction() as db:
        case = case_sets.teach(db, current.user(), case_id, teaching, forms.seen())
    return forms.done("Saved.", url_for(".show_set", set_id=case.set_id, _anchor=f"case-{case_id}"))


@blueprint.post("/training/cases/<id:case_id>/remove")
@requires(may_arbitrate)
def remove_case(case_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        case_sets.remove_case(db, current.user(), case_id)
    return forms.done("The case is out of the set, and of every attempt.")


@blueprint.post("/training/sets/<id:set_id>/attempts")
@requires(may_grade)
def begin(set_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        begun = attempts.begin(db, current.user(), set_id)
    return redirect(url_for(".desk", attempt_id=begun.id))


@blueprint.get("/training/attempts/<id:attempt_id>/desk")
@requires(may_grade)
def desk(attempt_id: int) -> str:
    return render_template(
        "training/desk.html", attempt=attempts.own_attempt(current.reader(), current.user(), attempt_id)
    )


@blueprint.get("/training/answers/<id:answer_id>/case")
@requires(may_grade)
def case(answer_id: int) -> str:
    """The workstation's own part, for a test case."""
    test = view_case_to_grade(current.programme(), current.user(), answer_id)
    return render_template("review/case.html", review=as_review(test), test=test, draft=None, ticket="")


@blueprint.get("/training/attempts/<id:attempt_id>")
@requires(may_grade)
def attempt(attempt_id: int) -> str:
    return render_template(
        "training/attempt.html", attempt=view_attempt(current.programme(), current.user(), attempt_id)
    )


@blueprint.get("/test-cases/<id:case_id>/<any(R, L):eye>/<any(view, full):size>.jpg")
@requires(may_grade)
def picture(case_id: int, eye: Eye, size: PictureSize) -> Response:
    return Response(
        view_case_picture(current.programme(), current.user(), case_id, eye, size), mimetype="image/jpeg"
    )
