"""One shape for every error: `{"code", "message", "detail"}` from the API, and a page elsewhere."""

import logging

from apiflask import APIFlask, HTTPError
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from sqlalchemy.exc import OperationalError
from werkzeug.http import HTTP_STATUS_CODES

from rimscreen.core.problems import Forbidden, NotFound, Problem, Throttled, Unauthenticated, Unavailable
from rimscreen.web import forms
from rimscreen.web.access import is_api_call

ErrorResponse = tuple[str | dict[str, object], int, dict[str, str]]

# For the errors that Flask raises. Any other status has the code `invalid`, or `failed` from 500.
CODES = {kind.status: kind.code for kind in (Unauthenticated, Forbidden, NotFound, Throttled)} | {
    413: "too_large"
}

log = logging.getLogger(__name__)


def handle_errors(app: APIFlask) -> None:
    app.error_processor(_http_error)
    app.register_error_handler(Problem, answer_problem)
    app.register_error_handler(OperationalError, _outage)
    app.register_error_handler(CSRFError, _stale_page)


def _http_error(error: HTTPError) -> ErrorResponse:
    status = error.status_code
    code = CODES.get(status, Problem.code if status < 500 else "failed")
    return _respond(status, code, error.message or "", error.detail)


def _stale_page(_: CSRFError) -> ErrorResponse:
    return _respond(400, "stale_page", "The page is out of date. Reload it.")


def answer_problem(problem: Problem) -> ResponseReturnValue:
    if isinstance(problem, Unavailable):
        return _outage(problem)
    if isinstance(problem, Unauthenticated) and not is_api_call() and request.endpoint != "logins.login":
        came_for = request.full_path.rstrip("?") if request.method == "GET" and request.path != "/" else None
        return redirect(url_for("logins.login", next=came_for))
    return forms.refuse(problem) or _respond(problem.status, problem.code, str(problem))


def _outage(error: Exception) -> ResponseReturnValue:
    log.warning("A request failed: %s", error)
    part = "database" if isinstance(error, OperationalError) else "disk or object store"
    return _respond(503, Unavailable.code, f"The server cannot use its {part} just now. Try again soon.")


def _respond(status: int, code: str, message: str, detail: object = None) -> ErrorResponse:
    if is_api_call():
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return {"code": code, "message": message, "detail": detail or {}}, status, headers
    return render_template("error.html", title=HTTP_STATUS_CODES[status], message=message), status, {}
