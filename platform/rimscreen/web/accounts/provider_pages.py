"""The way to the provider and back. Each begins with a link, since a form may not lead to another host."""

from typing import Literal

from apiflask import APIBlueprint
from flask import flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import openid, providers, vouched_users
from rimscreen.accounts.permissions import any_user, may_administer
from rimscreen.core.problems import Problem
from rimscreen.grading import staffing
from rimscreen.web import current
from rimscreen.web.access import came_for, public, requires, return_address, start_session

blueprint = APIBlueprint("provider", __name__, enable_openapi=False)

Purpose = Literal["login", "link", "trial"]
STARTS_FROM: dict[Purpose, str] = {
    "login": "logins.login",
    "link": "accounts.account",
    "trial": "login_settings.index",
}


@blueprint.get("/login/provider")
@public
def log_in() -> ResponseReturnValue:
    return _leave("login")


@blueprint.get("/account/provider")
@requires(any_user)
def link() -> ResponseReturnValue:
    return _leave("link")


@blueprint.get("/login-settings/trial")
@requires(may_administer)
def trial() -> ResponseReturnValue:
    return _leave("trial")


@blueprint.get("/login/provider/return")
@public
def come_back() -> ResponseReturnValue:
    away = session.get("away", {})
    errand = away and openid.Errand(**away["errand"])
    if not (errand and errand.awaits(request.args.get("state", ""))):
        return _refuse("login", "That login did not begin in this browser, or took too long. Begin again.")
    del session["away"]
    purpose: Purpose = away["purpose"]
    if purpose != "login" and not g.user:
        return _refuse("login", "Your login locked or ended in the meantime.")
    database = current.programme().database
    try:
        provider = providers.get_provider(current.reader(), even_if_off=purpose == "trial")
        person = openid.finish(provider, errand, request.args)
        if purpose == "trial":
            grant = providers.grant_of(current.reader(), person.groups)
            return render_template("accounts/trial.html", person=person, grant=grant, provider=provider)
        if purpose == "link":
            staffing.link_to_provider(database, g.login, person)
            flash(f"From now on, log in with {provider.label}. Your password no longer works.", "good")
            return redirect(url_for("accounts.account"))
        if secret := staffing.log_in_vouched(database, person, g.login):
            start_session(secret)
    except Problem as problem:
        return _refuse(purpose, str(problem))
    return redirect(away["next"])


@blueprint.get("/login/unlocked")
@requires(any_user)
def unlocked() -> str:
    return render_template("accounts/unlocked.html")


def _leave(purpose: Purpose) -> ResponseReturnValue:
    try:
        provider = providers.get_provider(current.reader(), even_if_off=purpose == "trial")
        if purpose == "link":
            vouched_users.require_linkable(current.reader(), g.login)
        url, errand = openid.begin(provider, return_address())
    except Problem as problem:
        return _refuse(purpose, str(problem))
    session["away"] = {"purpose": purpose, "errand": errand.model_dump(), "next": came_for()}
    return redirect(url)


def _refuse(purpose: Purpose, reason: str) -> ResponseReturnValue:
    flash(reason, "bad")
    return redirect(url_for(STARTS_FROM[purpose]))
