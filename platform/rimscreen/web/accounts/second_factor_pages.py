"""Setting up a second factor, and giving its code after a password."""

import segno
from apiflask import APIBlueprint
from flask import g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import logins, queries, second_factors
from rimscreen.accounts.login_rules import login_rules
from rimscreen.accounts.permissions import any_user, may_administer
from rimscreen.accounts.tables import Token, User
from rimscreen.core.problems import Problem
from rimscreen.web import current, forms
from rimscreen.web.access import address, came_for, half_login, public, requires

blueprint = APIBlueprint("second_factors", __name__, enable_openapi=False)

FEW_CODES = 3


@blueprint.route("/login/code", methods=["GET", "POST"])
@public
def second_step() -> ResponseReturnValue:
    login = half_login()
    if login is None or login.user is None:
        return redirect(url_for("logins.login", next=request.args.get("next")))
    if not login.user.totp_secret:
        return _enrol(login) if request.method == "POST" else _set_up_page(login.user)
    if request.method != "POST":
        return render_template("accounts/code.html")
    second_factors.finish_login(current.programme().database, login, _code(), address())
    if (left := second_factors.codes_left(current.reader(), login.user)) <= FEW_CODES:
        return forms.done(f"Recovery codes left: {left}. Make new ones here.", url_for("accounts.account"))
    return redirect(came_for())


@blueprint.get("/account/second-factor")
@requires(any_user)
def set_up() -> ResponseReturnValue:
    user = current.user()
    return redirect(url_for("accounts.account")) if user.totp_secret or user.subject else _set_up_page(user)


@blueprint.post("/account/second-factor")
@requires(any_user)
def enrol() -> ResponseReturnValue:
    _require_password()
    return _enrol(g.login)


@blueprint.post("/account/recovery-codes")
@requires(any_user)
def renew_codes() -> ResponseReturnValue:
    _require_password()
    database = current.programme().database
    codes = second_factors.renew_recovery_codes(database, current.user(), _code(), address())
    return _show(codes, "Your old recovery codes no longer work.")


@blueprint.post("/account/second-factor/remove")
@requires(any_user)
def give_up() -> ResponseReturnValue:
    _require_password()
    second_factors.give_up(current.programme().database, current.user(), _code(), address())
    if login_rules(current.reader()).second_factor:
        return forms.done("Your second factor is removed. Set up the new one now.", url_for(".set_up"))
    return forms.done("Your second factor is removed.", url_for("accounts.account"))


@blueprint.post("/users/<id:user_id>/second-factor/reset")
@requires(may_administer)
def reset(user_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        user = queries.get_user(db, user_id)
        second_factors.reset(db, current.user(), user.id)
    return forms.done(f"{user.name} now has no second factor, and is logged out.", url_for("accounts.users"))


def _set_up_page(user: User) -> str:
    # Only this browser has the secret until a code shows that the app has it too.
    secret = session.setdefault("totp_secret", second_factors.new_secret())
    picture = segno.make(second_factors.link_for_app(user, secret, request.host), error="m")
    svg = picture.svg_inline(scale=4, light="#fff", title="QR code for your authenticator app")
    return render_template("accounts/second_factor.html", secret=secret, svg=svg)


def _enrol(login: Token) -> ResponseReturnValue:
    if "totp_secret" not in session:
        raise Problem("The page was out of date. Scan this new code.")
    codes = second_factors.enrol(current.programme().database, login, session["totp_secret"], _code())
    del session["totp_secret"]
    return _show(codes, "Your second factor is set up.")


def _show(codes: list[str], news: str) -> ResponseReturnValue:
    advice = "Keep these recovery codes apart from your phone. Each works once, and they are not shown again."
    return forms.done(f"{news} {advice}", url_for("accounts.account"), secret="\n".join(codes))


def _require_password() -> None:
    database, password = current.programme().database, request.form["password"]
    if not logins.is_own_password(database, current.user(), password, address()):
        raise Problem("Your password is wrong. Nothing was changed.")


def _code() -> str:
    return request.form["one_time_code"]
