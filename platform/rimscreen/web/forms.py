"""How every page's forms behave.

A form is taken once: a repeat gets the first answer. Every answer is a redirect, so Reload and Back send
nothing. A `Problem` leads back to the form's page, where `forms.js` puts back what was typed.
"""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from apiflask import APIFlask
from flask import Response, abort, flash, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy.exc import OperationalError
from werkzeug.datastructures import MultiDict

from rimscreen.accounts.submissions import Answer, Fields, Submissions
from rimscreen.core.problems import NotFound, Problem, Throttled
from rimscreen.core.stale import Facts
from rimscreen.web import current
from rimscreen.web.access import is_api_call, start_session

Model = TypeVar("Model", bound=BaseModel)

NEVER_KEPT = ("csrf_token", "form_key", "password", "old_password", "one_time_code", "client_secret")


@dataclass
class Sending:
    """The form that this request is the first to bring."""

    submissions: Submissions
    key: str
    login: str | None
    answer: Answer | None = None


def handle_forms(app: APIFlask) -> None:
    app.before_request(_take_once)
    app.after_request(_keep_answer)
    app.jinja_env.globals.update(form_key=secrets.token_urlsafe, last_answer=_last_answer)


def read(model: type[Model], **others: object) -> Model:
    """The form's fields that the model has, and others that the caller has made from the form."""
    given = {name: value for name, value in fields().items() if value and name in model.model_fields}
    try:
        return model.model_validate(given | others)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if not fault["loc"]:  # of several fields together, so it is a sentence already
            raise Problem(f"{message}.") from None
        raise Problem(f"Check the {str(fault['loc'][0]).replace('_', ' ')}: {message.lower()}.") from None


def fields() -> MultiDict[str, str]:
    """Those posted; or on a page that `pass_on` led to, those of its form; or else the query's."""
    if request.method == "POST":
        return request.form
    if "form" not in request.args:
        return request.args
    if answer := _passed_on():
        return MultiDict(answer.fields)
    flash("What was typed for that page is no longer kept.", "warn")
    abort(redirect(request.base_url))


def seen() -> Facts | None:
    """What the page gave to `parts.csrf`, for `require_unchanged`."""
    try:
        return TypeAdapter(dict[str, str]).validate_json(fields()["seen"]) if "seen" in fields() else None
    except ValidationError:
        raise Problem("The page is out of date. Reload it.") from None


def done(message: str, page: str | None = None, *, secret: str | None = None) -> ResponseReturnValue:
    """Leads to the page, or back to the form's own, with the message and any secret to copy."""
    return _answer(Answer(page=page or _came_from() or url_for("home"), message=message, secret=secret))


def pass_on(endpoint: str, **values: int | str) -> ResponseReturnValue:
    """Leads to a page that can `read` this form, such as a search's results, with no field in its URL."""
    page = url_for(endpoint, form=g.sending.key, **values)  # type: ignore[arg-type]
    return _answer(Answer(page=page, action=_action(), came_from=_came_from(), fields=_typed()))


def refuse(problem: Problem) -> ResponseReturnValue | None:
    """Leads back to the form that caused the problem. None if there is no such form."""
    if isinstance(problem, NotFound | Throttled) and not g.get("user"):
        return None  # or anyone could have us store answers without limit
    if "sending" in g and (page := _came_from()):
        return _answer(
            Answer(page=page, message=str(problem), refused=True, action=_action(), fields=_typed())
        )
    if request.method == "GET" and (answer := _passed_on()) and answer.came_from:
        answer.page, answer.message, answer.refused = answer.came_from, str(problem), True
        _submissions().finish(request.args["form"], answer)
        return _lead_to(request.args["form"], answer)
    return None


def _take_once() -> ResponseReturnValue | None:
    if request.method != "POST" or is_api_call() or request.endpoint is None:
        return None
    # Each drawing of a page has a new `form_key`, so only a repeat has both the same key and the same fields.
    sent = {"form_key": [secrets.token_urlsafe()]} | request.form.to_dict(flat=False)
    submissions = _submissions()
    key = submissions.key_of(_action(), sent)
    if first := submissions.begin(key):
        if first.login:
            start_session(first.login)
        return _lead_to(key, first)
    g.sending = Sending(submissions, key, session.get("login"))
    return None


def _keep_answer(response: Response) -> Response:
    """A form that led nowhere, such as one for a download or one that met an outage, may be sent again."""
    sending: Sending | None = g.pop("sending", None)
    with suppress(OperationalError):  # then a repeat is told to check what the form did
        if sending and response.location:
            answer = sending.answer or Answer(page=response.location)
            answer.login = session.get("login") if session.get("login") != sending.login else None
            sending.submissions.finish(sending.key, answer)
        elif sending:
            sending.submissions.abandon(sending.key)
    return response


def _answer(answer: Answer) -> ResponseReturnValue:
    g.sending.answer = answer
    return _lead_to(g.sending.key, answer)


def _lead_to(key: str, answer: Answer) -> ResponseReturnValue:
    if answer.message:
        session["answer"] = key
    return redirect(answer.page)


def _last_answer() -> Answer | None:
    """Only the next page shows it."""
    if "answer" in session:
        with suppress(OperationalError):  # the page that tells of an outage asks too
            return _submissions().answer_to(session.pop("answer"))
    return None


def _passed_on() -> Answer | None:
    return _submissions().answer_to(request.args["form"]) if "form" in request.args else None


def _submissions() -> Submissions:
    # Flask-WTF keeps this secret in the cookie, and logging in or out replaces it.
    return Submissions(current.programme().database, session.get("csrf_token", ""))


def _typed() -> Fields:
    return {name: values for name, values in request.form.lists() if name not in NEVER_KEPT}


def _action() -> str:
    return request.script_root + request.path


def _came_from() -> str | None:
    return request.referrer if (request.referrer or "").startswith(request.host_url) else None
