import re

from apiflask import APIBlueprint
from flask import redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import logins, queries
from rimscreen.accounts.permissions import any_user
from rimscreen.accounts.tables import TokenKind
from rimscreen.core.problems import Problem
from rimscreen.operations import first_run
from rimscreen.web import current
from rimscreen.web.access import public, requires, start_session

blueprint = APIBlueprint("logins", __name__, enable_openapi=False)

OWN_PATH = re.compile(r"/\w[\w/?=&%+.-]*", re.ASCII)


@blueprint.route("/login", methods=["GET", "POST"])
@public
def login() -> ResponseReturnValue:
    problem = None
    if request.method == "POST":
        name, password = request.form["name"], request.form["password"]
        try:
            start_session(
                logins.log_in(current.programme().database, name, password, request.remote_addr or "")
            )
            came_for = request.args.get("next", "")
            return redirect(came_for if OWN_PATH.fullmatch(came_for) else url_for("home"))
        except Problem as error:
            problem = error
    page = render_template(
        "accounts/login.html", problem=problem, first_run=queries.is_first_run(current.reader())
    )
    return page, problem.status if problem else 200


@blueprint.post("/logout")
@requires(any_user)
def logout() -> ResponseReturnValue:
    with current.transaction() as db:
        logins.log_out(db, current.user(), session["login"])
    session.clear()
    return redirect(url_for(".login"))


@blueprint.route("/first-run/<secret>", methods=["GET", "POST"], defaults={"kind": "first_run"})
@blueprint.route("/invitation/<secret>", methods=["GET", "POST"], defaults={"kind": "invitation"})
@public
def set_password(kind: TokenKind, secret: str) -> ResponseReturnValue:
    invited = logins.open_link(current.reader(), kind, secret).user
    problem = None
    if request.method == "POST":
        name, password = request.form.get("name", ""), request.form["password"]
        alone = request.form.get("protocol") == "single"
        try:
            database = current.programme().database
            if kind == "first_run":
                start_session(first_run.set_up(database, secret, name, password, alone=alone))
            else:
                start_session(logins.accept_invitation(database, secret, password))
            return redirect(url_for("home"))
        except Problem as error:
            problem = error
    page = render_template(
        "accounts/set_password.html", invited=invited, problem=problem, shortest=logins.MIN_PASSWORD_LENGTH
    )
    return page, problem.status if problem else 200
