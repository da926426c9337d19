"""FHIR R4, to read only. Its CapabilityStatement describes it, so OpenAPI does not."""

import json
from base64 import b64encode

from apiflask import APIBlueprint
from flask import Response, request, url_for

from rimscreen.accounts.permissions import any_user, may_see_scores
from rimscreen.core.problems import Problem
from rimscreen.deliveries import fhir_reading
from rimscreen.deliveries.fhir_queries import read_query
from rimscreen.deliveries.fhir_resources import MEDIA_TYPE, Resource
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("fhir", __name__, url_prefix="/fhir", enable_openapi=False)

KIND = f"<any({', '.join(fhir_reading.KINDS)}):kind>"
ISSUES = {401: "login", 403: "forbidden", 404: "not-found", 503: "transient"}


@blueprint.get("/metadata")
@requires(any_user)
def metadata() -> Response:
    return _answer(fhir_reading.capabilities(_base()))


@blueprint.get(f"/{KIND}")
@blueprint.post(f"/{KIND}/_search")
@requires(may_see_scores)
def search(kind: str) -> Response:
    query = read_query(kind, [*request.args.items(multi=True), *request.form.items(multi=True)])
    return _answer(fhir_reading.search(current.programme(), current.user(), kind, query, _base()))


@blueprint.get(f"/{KIND}/<its_id>")
@requires(may_see_scores)
def read(kind: str, its_id: str) -> Response:
    return _answer(fhir_reading.read(current.programme(), current.user(), kind, its_id))


@blueprint.get("/Binary/<its_id>")
@requires(may_see_scores)
def read_pdf(its_id: str) -> Response:
    pdf, its_type = fhir_reading.read_pdf(current.programme(), current.user(), its_id), "application/pdf"
    if request.accept_mimetypes.best_match([its_type, MEDIA_TYPE]) != MEDIA_TYPE:
        return Response(pdf, mimetype=its_type)
    data = b64encode(pdf).decode()
    return _answer({"resourceType": "Binary", "id": its_id, "contentType": its_type, "data": data})


@blueprint.errorhandler(Problem)
def refuse(problem: Problem) -> Response:
    said = "The server cannot use its store just now." if problem.status == 503 else str(problem)
    answer = _answer(fhir_reading.outcome(ISSUES.get(problem.status, "invalid"), said), problem.status)
    if problem.status == 401:
        answer.headers["WWW-Authenticate"] = "Bearer"
    return answer


def _answer(resource: Resource, status: int = 200) -> Response:
    return Response(json.dumps(resource), status, mimetype=MEDIA_TYPE)


def _base() -> str:
    return url_for(".metadata", _external=True).removesuffix("/metadata")
