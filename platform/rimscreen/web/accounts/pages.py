"""A user's own account, and the administrator's users and sites."""

from apiflask import APIBlueprint
from flask import render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import actions, logins, providers, queries, second_factors
from rimscreen.accounts.permissions import any_user, may_administer, may_make_tokens
from rimscreen.grading import staffing
from rimscreen.web import current, forms
from rimscreen.web.access import address, requires

blueprint = APIBlueprint("accounts", __name__, enable_openapi=False)


@blueprint.get("/account")
@requires(any_user)
def account() -> str:
    db, user = current.reader(), current.user()
    return render_template(
        "accounts/account.html",
        tokens=queries.api_tokens_of(db, user),
        shortest=logins.MIN_PASSWORD_LENGTH,
        codes_left=second_factors.codes_left(db, user),
        provider=providers.provider_in_use(db),
    )


@blueprint.post("/account/password")
@requires(any_user)
def change_password() -> ResponseReturnValue:
    database, old, new = current.programme().database, request.form["old_password"], request.form["password"]
    logins.change_password(database, current.user(), old, new, session["login"], address())
    return forms.done(
        "Your password is changed, and you are logged out everywhere else.", url_for(".account")
    )


@blueprint.post("/account")
@requires(may_make_tokens)
def add_token() -> ResponseReturnValue:
    with current.transaction() as db:
        secret = actions.add_api_token(db, current.user(), current.user())
    return forms.done("Copy the token now: it is not shown again.", url_for(".account"), secret=secret)


@blueprint.post("/account/tokens/<id:token_id>/revoke")
@requires(any_user)
def revoke_token(token_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        actions.revoke_api_tokens(db, current.user(), current.user(), token_id)
    return forms.done("The token is revoked.", url_for(".account"))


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
    with current.transaction() as db:
        user = actions.add_user(
            db,
            current.user(),
            form["name"],
            form.getlist("roles"),
            form.getlist("sites"),
            form.get("full_name", ""),
        )
        if "trainee" in form:
            actions.make_trainee(db, current.user(), user)
    return invite_user(user.id)


@blueprint.get("/users/<id:user_id>")
@requires(may_administer)
def user(user_id: int) -> str:
    db = current.reader()
    member, sites = queries.get_user(db, user_id), queries.sites_of(db, current.user())
    return render_template(
        "accounts/user.html",
        member=member,
        tokens=queries.api_tokens_of(db, member),
        seen=actions.user_facts(member),
        sites=sites,
        roles=actions.ROLES,
    )


@blueprint.post("/users/<id:user_id>")
@requires(may_administer)
def change_user(user_id: int) -> ResponseReturnValue:
    form = request.form
    change = actions.UserChange(
        name=form.get("name"),
        full_name=form.get("full_name", ""),
        roles=form.getlist("roles"),
        sites=form.getlist("sites"),
        active="active" in form,
        makes_tokens="makes_tokens" in form,
    )
    with current.transaction() as db:
        user = staffing.change_user(db, current.user(), user_id, change, forms.seen())
    return forms.done(f"Saved {user.name}.", url_for(".users"))


@blueprint.post("/users/<id:user_id>/link")
@requires(may_administer)
def invite_user(user_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        user = queries.get_user(db, user_id)
        link = request.url_root.rstrip("/") + actions.invite(db, current.user(), user)
    message = f"Give {user.name} this link to set a password. It works once, within a week."
    return forms.done(message, url_for(".users"), secret=link)


@blueprint.post("/users/<id:user_id>/tokens/revoke")
@requires(may_administer)
def revoke_users_tokens(user_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        count = actions.revoke_api_tokens(db, current.user(), queries.get_user(db, user_id))
    return forms.done(f"Tokens revoked: {count}.", url_for(".user", user_id=user_id))


@blueprint.get("/sites")
@requires(may_administer)
def sites() -> str:
    sites = queries.sites_of(current.reader(), current.user())
    return render_template("accounts/sites.html", sites=sites, site_facts=actions.site_facts)


@blueprint.post("/sites")
@requires(may_administer)
def add_site() -> ResponseReturnValue:
    # "own", or a colon and the name of the site whose register it shares.
    register_of = request.form.get("numbering", "own").partition(":")[2] or None
    with current.transaction() as db:
        site = actions.add_site(db, current.user(), request.form["name"], register_of)
    return forms.done(f"Added the site {site.name}.", url_for(".sites"))


@blueprint.post("/sites/<id:site_id>/rename")
@requires(may_administer)
def rename_site(site_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        site = actions.rename_site(db, current.user(), site_id, request.form["name"], forms.seen())
    return forms.done(f"The site is now called {site.name}.", url_for(".sites"))
