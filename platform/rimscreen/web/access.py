"""Every route is marked `@public` or `@requires(permission)`. One that is neither is open to nobody."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from flask import current_app, g, request, session, url_for
from sqlalchemy.exc import OperationalError

from rimscreen.accounts import idle, tokens
from rimscreen.accounts.permissions import Permission, not_allowed
from rimscreen.accounts.tables import Token, TokenKind, User
from rimscreen.core.problems import Unauthenticated
from rimscreen.web import current

View = TypeVar("View", bound=Callable[..., object])
PUBLIC_ENDPOINTS = ("static", "openapi.spec")
CALLS = ("/api/", "/dicomweb/", "/fhir")  # any other path is a page
OWN_PATH = re.compile(r"/\w[\w/?=&%+.-]*", re.ASCII)


def requires(permission: Permission | None) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view)["permission"] = permission
        return view

    return mark


def public(view: View) -> View:
    return requires(None)(view)


def is_api_call() -> bool:
    return request.path.startswith(CALLS)


def check_access() -> None:
    if request.endpoint in PUBLIC_ENDPOINTS:
        return
    # A browser never adds this header by itself, so a call that has it needs no CSRF token.
    by_token = is_api_call() and "Authorization" in request.headers
    g.login = None if by_token else _in_session("login")
    locked = g.login and idle.is_locked(g.login)
    g.user = _bearer() if by_token else g.login.user if g.login and not locked else None
    if request.endpoint is None:
        return
    permission = vars(current_app.view_functions[request.endpoint]).get("permission", lambda _: False)
    if permission and locked:
        raise Unauthenticated("Your login has locked.", code="login_locked")
    if permission and g.user is None:
        raise Unauthenticated("The token is not valid." if by_token else "Log in, or send an API token.")
    if permission and not permission(g.user):
        raise not_allowed(g.user)
    if not by_token:
        current_app.extensions["csrf"].protect()
    if g.login and not locked and _is_a_persons_doing():
        with suppress(OperationalError):  # a page can still be read while the disk is full
            g.login = idle.note_activity(current.programme().database, g.login)


def start_session(login_secret: str) -> None:
    session.clear()
    session["login"] = login_secret


def half_login() -> Token | None:
    return _in_session("half_login")


def came_for() -> str:
    """The page that a visitor wanted before they had to log in."""
    wanted = request.args.get("next", "")
    return wanted if OWN_PATH.fullmatch(wanted) else url_for("home")


def address() -> str:
    return request.remote_addr or ""


def return_address() -> str:
    """Where the provider sends a browser back to."""
    return url_for("provider.come_back", _external=True)


def _is_a_persons_doing() -> bool:
    """A form, or a link that was followed. `lock.js` tells of keys and the pointer."""
    return "Sec-Fetch-User" in request.headers or (request.method == "POST" and not is_api_call())


def _bearer() -> User | None:
    credentials = request.authorization
    if not (credentials and credentials.type == "bearer" and credentials.token):
        return None
    token = tokens.find(current.reader(), "api", credentials.token)
    return token.user if token else None


def _in_session(kind: TokenKind) -> Token | None:
    return tokens.find(current.reader(), kind, session["login"]) if "login" in session else None
