"""Every route is marked `@public` or `@requires(permission)`. One that is neither is open to nobody."""

from collections.abc import Callable
from typing import TypeVar

from flask import current_app, g, request, session

from rimscreen.accounts import tokens
from rimscreen.accounts.permissions import Permission, not_allowed
from rimscreen.accounts.tables import User
from rimscreen.core.problems import Unauthenticated
from rimscreen.web import current

View = TypeVar("View", bound=Callable[..., object])
PUBLIC_ENDPOINTS = ("static", "openapi.spec")


def requires(permission: Permission | None) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view)["permission"] = permission
        return view

    return mark


def public(view: View) -> View:
    return requires(None)(view)


def is_api_call() -> bool:
    return request.path.startswith("/api/")


def check_access() -> None:
    if request.endpoint in PUBLIC_ENDPOINTS:
        return
    # A browser never adds this header by itself, so a call that has it needs no CSRF token.
    by_token = is_api_call() and "Authorization" in request.headers
    g.user = _bearer() if by_token else _logged_in()
    if request.endpoint is None:
        return
    permission = vars(current_app.view_functions[request.endpoint]).get("permission", lambda _: False)
    if permission and g.user is None:
        raise Unauthenticated("The token is not valid." if by_token else "Log in, or send an API token.")
    if permission and not permission(g.user):
        raise not_allowed(g.user)
    if not by_token:
        current_app.extensions["csrf"].protect()


def start_session(login_secret: str) -> None:
    session.clear()
    session["login"] = login_secret


def _bearer() -> User | None:
    credentials = request.authorization
    if not (credentials and credentials.type == "bearer" and credentials.token):
        return None
    token = tokens.find(current.reader(), "api", credentials.token)
    return token.user if token else None


def _logged_in() -> User | None:
    token = tokens.find(current.reader(), "login", session["login"]) if "login" in session else None
    return token.user if token else None
