from apiflask import APIBlueprint
from flask import redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import logins, providers, queries
from rimscreen.accounts.permissions import any_user
from rimscreen.accounts.tables import TokenKind
from rimscreen.intake.dates import ORDERS
from rimscreen.operations import first_run
from rimscreen.operations.zones import NewZone
from rimscreen.web import current, forms
from rimscreen.web.access import address, came_for, half_login, public, requires, start_session

blueprint = APIBlueprint("logins", __name__, enable_openapi=False)


@blueprint.route("/login", methods=["GET", "POST"])
@public
def login() -> ResponseReturnValue:
    if request.method != "POST":
        db = current.reader()
        return render_template(
            "accounts/login.html", first_run=queries.is_first_run(db), provider=providers.provider_in_use(db)
        )
    name, password = request.form["name"], request.form["password"]
    start_session(logins.log_in(current.programme().database, name, password, address()))
    return _go_on()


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
    if request.method != "POST":
        return render_template(
            "accounts/set_password.html", invited=invited, shortest=logins.MIN_PASSWORD_LENGTH
        )
    database, form = current.programme().database, request.form
    if kind == "first_run":
        alone = form.get("protocol") == "single"
        order = next((order for order in ORDERS if order == form.get("date_order")), None)
        name, password = form.get("name", ""), form["password"]
        chosen = forms.read(NewZone) if "time_zone" in form else None
        start_session(
            first_run.set_up(
                database, secret, name, password, alone=alone, date_order=order, time_zone=chosen
            )
        )
    else:
        start_session(logins.accept_invitation(database, secret, form["password"]))
    return _go_on()


def _go_on() -> ResponseReturnValue:
    return redirect(url_for("second_factors.second_step", next=came_for()) if half_login() else came_for())
