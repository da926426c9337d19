"""The administrator's settings for logging in."""

from apiflask import APIBlueprint
from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts import actions, login_rules, openid, providers, queries
from rimscreen.accounts.permissions import may_administer
from rimscreen.web import current, forms
from rimscreen.web.access import requires, return_address

blueprint = APIBlueprint("login_settings", __name__, enable_openapi=False)


@blueprint.get("/login-settings")
@requires(may_administer)
def index() -> str:
    db = current.reader()
    rules, saved = login_rules.login_rules(db), providers.saved_provider(db)
    return render_template(
        "accounts/login_settings.html",
        rules=rules,
        rules_seen=login_rules.facts_of(rules),
        saved=saved is not None,
        provider=providers.ProviderView.model_validate(saved)
        if saved
        else providers.ProviderEntry.model_construct(issuer="", client_id=""),
        provider_seen=providers.provider_facts(saved),
        return_address=return_address(),
        groups=providers.groups(db),
        roles=actions.ROLES,
        sites=queries.sites_of(db, current.user()),
    )


@blueprint.post("/login-settings")
@requires(may_administer)
def change_rules() -> ResponseReturnValue:
    rules = forms.read(login_rules.LoginRules, second_factor="second_factor" in request.form)
    with current.transaction() as db:
        login_rules.change_login_rules(db, current.user(), rules, forms.seen())
    return forms.done("Saved.", url_for(".index"))


@blueprint.post("/login-settings/provider")
@requires(may_administer)
def save_provider() -> ResponseReturnValue:
    entry = forms.read(providers.ProviderEntry)
    with current.transaction() as db:
        providers.save_provider(db, current.user(), entry, forms.seen())
    return forms.done(
        f"Saved. Login through the provider is {'on' if entry.enabled else 'off'}.", url_for(".index")
    )


@blueprint.post("/login-settings/provider/test")
@requires(may_administer)
def test_provider() -> ResponseReturnValue:
    provider = providers.get_provider(current.reader(), even_if_off=True)
    return forms.done(openid.check(provider, return_address()), url_for(".index"))


@blueprint.post("/login-settings/groups")
@requires(may_administer)
def map_group() -> ResponseReturnValue:
    form = request.form
    entry = forms.read(providers.GroupEntry, roles=form.getlist("roles"), sites=form.getlist("sites"))
    with current.transaction() as db:
        providers.map_group(db, current.user(), entry)
    return forms.done(f"Saved {entry.group}. It counts from each member's next login.", url_for(".index"))


@blueprint.post("/login-settings/groups/<id:rule_id>/remove")
@requires(may_administer)
def unmap_group(rule_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        providers.unmap_group(db, current.user(), rule_id)
    return forms.done("The group gives nothing from each member's next login.", url_for(".index"))
