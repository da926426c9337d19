"""A browser's own login, and the administrator's settings for logging in."""

from apiflask import APIBlueprint
from flask import g
from pydantic import BaseModel, Field

from rimscreen.accounts import idle, login_rules, openid, providers, queries, second_factors
from rimscreen.accounts.login_rules import LoginRules
from rimscreen.accounts.permissions import any_user, may_administer
from rimscreen.accounts.providers import GroupEntry, GroupView, ProviderEntry, ProviderView
from rimscreen.accounts.tables import Token
from rimscreen.core.problems import Problem, Unauthenticated
from rimscreen.web import current
from rimscreen.web.access import address, public, requires, return_address

blueprint = APIBlueprint("accounts_api", __name__, tag="Login")


class LoginState(BaseModel):
    id: int
    seconds_left: float = Field(description="Until it locks.")


class Unlocking(BaseModel):
    password: str


class GroupList(BaseModel):
    groups: list[GroupView]


class ProviderCheck(BaseModel):
    message: str


@blueprint.get("/login")
@blueprint.output(LoginState)
@requires(any_user)
def get_login() -> LoginState:
    """Get a browser's login. Asking does not put off its lock."""
    return _state(_login())


@blueprint.post("/login/activity")
@blueprint.output(LoginState)
@requires(any_user)
def note_activity() -> LoginState:
    """Tell that a person is using the page, which puts off the lock."""
    return _state(idle.note_activity(current.programme().database, _login()))


@blueprint.post("/login/unlock")
@blueprint.input(Unlocking, arg_name="given")
@blueprint.output(LoginState)
@public
def unlock(given: Unlocking) -> LoginState:
    """Unlock a browser's login with its user's password."""
    return _state(idle.unlock_by_password(current.programme().database, _login(), given.password, address()))


@blueprint.get("/login-settings")
@blueprint.output(LoginRules)
@requires(may_administer)
def get_login_rules() -> LoginRules:
    """Get the idle time, and whether local accounts need a second factor."""
    return login_rules.login_rules(current.reader())


@blueprint.post("/login-settings")
@blueprint.input(LoginRules, arg_name="rules")
@blueprint.output(LoginRules)
@requires(may_administer)
def change_login_rules(rules: LoginRules) -> LoginRules:
    """Change them. What you leave out stays as it is."""
    with current.transaction() as db:
        return login_rules.change_login_rules(db, current.user(), rules)


@blueprint.get("/login-settings/provider")
@blueprint.output(ProviderView)
@requires(may_administer)
def get_provider() -> ProviderView:
    """Get the OpenID Connect provider, without the client secret."""
    return ProviderView.model_validate(providers.get_provider(current.reader(), even_if_off=True))


@blueprint.post("/login-settings/provider")
@blueprint.input(ProviderEntry, arg_name="entry")
@blueprint.output(ProviderView)
@requires(may_administer)
def save_provider(entry: ProviderEntry) -> ProviderView:
    """Set up the provider, or replace its settings."""
    with current.transaction() as db:
        return ProviderView.model_validate(providers.save_provider(db, current.user(), entry))


@blueprint.post("/login-settings/provider/test")
@blueprint.output(ProviderCheck)
@requires(may_administer)
def test_provider() -> ProviderCheck:
    """Test the saved provider. A fault is answered with 400 and its cause."""
    provider = providers.get_provider(current.reader(), even_if_off=True)
    return ProviderCheck(message=openid.check(provider, return_address()))


@blueprint.get("/login-settings/groups")
@blueprint.output(GroupList)
@requires(may_administer)
def list_groups() -> GroupList:
    """List the provider's groups that give roles or sites."""
    return GroupList(groups=providers.groups(current.reader()))


@blueprint.post("/login-settings/groups")
@blueprint.input(GroupEntry, arg_name="entry")
@blueprint.output(GroupList)
@requires(may_administer)
def map_group(entry: GroupEntry) -> GroupList:
    """Say what a group gives, from each member's next login."""
    with current.transaction() as db:
        providers.map_group(db, current.user(), entry)
        return GroupList(groups=providers.groups(db))


@blueprint.post("/login-settings/groups/<id:rule_id>/remove")
@blueprint.output(GroupList)
@requires(may_administer)
def unmap_group(rule_id: int) -> GroupList:
    """Take a group off the list."""
    with current.transaction() as db:
        providers.unmap_group(db, current.user(), rule_id)
        return GroupList(groups=providers.groups(db))


@blueprint.post("/users/<id:user_id>/second-factor/reset")
@blueprint.output({}, status_code=204)
@requires(may_administer)
def reset_second_factor(user_id: int) -> str:
    """Remove the second factor of a user who has lost it, and end their logins."""
    with current.transaction() as db:
        second_factors.reset(db, current.user(), queries.get_user(db, user_id).id)
    return ""


def _login() -> Token:
    login: Token | None = g.login
    if login is None:
        raise Problem("Only a browser has a login.") if g.user else Unauthenticated("The login has ended.")
    return login


def _state(login: Token) -> LoginState:
    return LoginState(id=login.id, seconds_left=idle.seconds_left(login))
