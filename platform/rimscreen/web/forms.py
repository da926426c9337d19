"""Forms that do one thing, and go back to their page with a message."""

from typing import TypeVar

from apiflask import APIBlueprint
from flask import flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, ValidationError

from rimscreen.core.problems import Conflict, Problem
from rimscreen.web.errors import answer_problem

Model = TypeVar("Model", bound=BaseModel)


def read(model: type[Model], **others: object) -> Model:
    """The form's fields that the model has, and others that the caller has made from the form."""
    sent = request.args if request.method == "GET" else request.form
    fields = {name: value for name, value in sent.items() if value and name in model.model_fields}
    try:
        return model.model_validate(fields | others)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(
            f"Check the {str(fault['loc'][0]).replace('_', ' ')}: {fault['msg'].lower()}."
        ) from None


def done(message: str, page: str | None = None) -> ResponseReturnValue:
    """The message is kept in a cookie, so it must not name a patient."""
    flash(message, "good")
    return redirect(page or _came_from() or url_for("home"))


def answering(blueprint: APIBlueprint) -> APIBlueprint:
    blueprint.register_error_handler(Problem, _show_on_its_page)
    return blueprint


def _show_on_its_page(problem: Problem) -> ResponseReturnValue:
    if request.method == "POST" and type(problem) in (Problem, Conflict) and (page := _came_from()):
        flash(str(problem), "bad")
        return redirect(page)
    return answer_problem(problem)


def _came_from() -> str | None:
    return request.referrer if (request.referrer or "").startswith(request.host_url) else None
