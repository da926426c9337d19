"""A user's own account, and the administrator's users and sites."""

from collections.abc import Iterator
from contextlib import contextmanager

from apiflask import APIBlueprint
from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from rimscreen.accounts import actions, queries
from rimscreen.accounts.permissions import any_user, may_administer
from rimscreen.accounts.tables import User
from rimscreen.problems import Problem
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("accounts", __name__, enable_openapi=False)


@blueprint.get("/account")
@requires(any_user)
def account() -> str:
    return _account_page()


@blueprint.post("/account")
@requires(any_user)
def add_token() -> str:
    with current.transaction() as db:
        secret = actions.add_api_token(db, current.user(), current.user())
    return _account_page(secret)


@blueprint.post("/account/tokens/<id:token_id>/revoke")
@requires(any_user)
def revoke_token(token_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        actions.revoke_api_tokens(db, current.user(), current.user(), token_id)
    flash("The token is revoked.", "good")
    return redirect(url_for(".account"))


@blueprint.get("/users")
@requires(may_administer)
def users() -> str:
    db = current.reader()
    sites = queries.sites_of(db, current.user())
    return render_template(
        "accounts/users.html", users=queries.all_users(db), sites=sites, roles=actions.ROLES
    )


@blueprint.post("/users")
@requires(may_administer)
def add_user() -> ResponseReturnValue:
    form = request.form
    with _change() as db:
        _invite(db, actions.add_user(db, current.user(), form["name"], form["role"], form.getlist("sites")))
    return redirect(url_for(".users"))


@blueprint.post("/users/<id:user_id>")
@requires(may_administer)
def change_user(user_id: int) -> ResponseReturnValue:
    form = request.form
    with _change() as db:
        user = queries.get_user(db, user_id)
        actions.change_user(db, current.user(), user, form["role"], form.getlist("sites"), "active" in form)
        flash(f"Saved {user.name}.", "good")
    return redirect(url_for(".users"))


@blueprint.post("/users/<id:user_id>/link")
@requires(may_administer)
def invite_user(user_id: int) -> ResponseReturnValue:
    with _change() as db:
        _invite(db, queries.get_user(db, user_id))
    return redirect(url_for(".users"))


@blueprint.post("/sites")
@requires(may_administer)
def add_site() -> ResponseReturnValue:
    with _change() as db:
        site = actions.add_site(db, current.user(), request.form["name"])
        flash(f"Added the site {site.name}.", "good")
    return redirect(url_for(".users"))


def _account_page(secret: str | None = None) -> str:
    tokens = queries.api_tokens_of(current.reader(), current.user())
    return render_template("accounts/account.html", tokens=tokens, secret=secret)


def _invite(db: Session, user: User) -> None:
    link = request.url_root.rstrip("/") + actions.invite(db, current.user(), user)
    flash(f"Give {user.name} this link to set a password. It works once, within a week: {link}", "good")


@contextmanager
def _change() -> Iterator[Session]:
    """A transaction whose problem, if any, is shown on the next page."""
    try:
        with current.transaction() as db:
            yield db
    except Problem as problem:
        flash(str(problem), "bad")
