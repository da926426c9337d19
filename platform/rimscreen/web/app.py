from contextlib import suppress
from importlib.metadata import version
from typing import cast

import sqlalchemy as sa
from apiflask import APIFlask
from flask import Response, g, redirect, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import CSRFProtect
from jinja2 import StrictUndefined
from sqlalchemy.exc import OperationalError
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import IntegerConverter, Map

from rimscreen.accounts import idle, permissions
from rimscreen.accounts.tables import SigningKey
from rimscreen.core import formats, zone
from rimscreen.core.database import MAX_ID
from rimscreen.core.programme import Programme
from rimscreen.operations.readiness import Readiness
from rimscreen.views import charts, shown
from rimscreen.web import current, routes
from rimscreen.web.access import check_access, public, requires
from rimscreen.web.errors import handle_errors
from rimscreen.web.forms import handle_forms
from rimscreen.web.json_reader import JsonReader

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # clinics share computers
}


class IdConverter(IntegerConverter):
    """`<id:study_id>`. A number too large for the database is not found, and is no error."""

    def __init__(self, url_map: Map) -> None:
        super().__init__(url_map, max=MAX_ID)


def create_app(programme: Programme | None = None) -> APIFlask:
    programme = programme or Programme()
    settings = programme.settings
    # No docs page: the ready-made ones load from a CDN.
    app = APIFlask(
        __name__,
        title="Rimscreen",
        version=version("rimscreen"),
        spec_path="/api/v1/openapi.json",
        docs_path=None,
    )
    app.json = JsonReader(app)
    with programme.database.read() as db:
        app.secret_key = db.scalars(sa.select(SigningKey.secret)).one()
    app.config.update(
        MAX_CONTENT_LENGTH=1 << 20,  # uploads lift it
        SECURITY_SCHEMES={"token": {"type": "http", "scheme": "bearer"}},
        SESSION_COOKIE_NAME="rimscreen",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=settings.url.scheme == "https",
        WTF_CSRF_CHECK_DEFAULT=False,  # `check_access` calls it
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.extensions["programme"] = programme
    app.extensions["readiness"] = Readiness(programme)
    app.spec_processor(lambda spec: cast(dict[str, object], spec) | {"security": [{"token": []}]})
    app.url_map.converters["id"] = IdConverter
    hops = settings.proxies
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=hops, x_proto=hops, x_host=hops)  # type: ignore[method-assign]

    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.globals.update(permissions=permissions, idle=idle, charts=charts, zone=zone)

    CSRFProtect(app)
    handle_errors(app)
    app.before_request(check_access)
    app.before_request(_follow_zone)
    app.after_request(_add_headers)
    app.after_request(_save_shown)
    handle_forms(app)
    app.teardown_request(_close_reader)
    app.get("/")(app.doc(hide=True)(home))
    app.get("/healthz")(app.doc(hide=True)(health))
    for blueprint in routes.PAGES:
        app.register_blueprint(blueprint)
    for blueprint in routes.API:
        app.register_blueprint(blueprint, url_prefix="/api/v1")
    return app


@requires(permissions.any_user)
def home() -> ResponseReturnValue:
    if current.user().holds("uploader"):
        return redirect(url_for("chair.index"))
    if permissions.may_upload(current.user()):
        return redirect(url_for("intake.upload"))
    grades = permissions.may_grade(current.user())
    return redirect(url_for("review.workstation" if grades else "failsafe.index"))


@public
def health() -> dict[str, str]:
    return {"status": "ok"}


def _follow_zone() -> None:
    if g.get("user"):
        zone.follow(current.reader())


def _add_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _save_shown(response: Response) -> Response:
    """In case a route presents a score outside `showing`."""
    if g.get("user") and "reader" in g:
        shown.save(current.programme().database, current.reader(), current.user())
    return response


def _close_reader(_: BaseException | None) -> None:
    if "reader" in g:
        with suppress(OperationalError):  # the database went after the answer was made, which stands
            g.pop("reader").close()
