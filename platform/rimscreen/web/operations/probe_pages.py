"""What load balancers and Prometheus ask for."""

import hmac

from apiflask import APIBlueprint
from flask import Response, request
from prometheus_client import generate_latest

from rimscreen.core.problems import NotFound
from rimscreen.operations.metrics import Metrics
from rimscreen.web import current
from rimscreen.web.access import public

blueprint = APIBlueprint("probes", __name__, enable_openapi=False)


@blueprint.get("/readyz")
@public
def ready() -> tuple[dict[str, object], int]:
    """It gives no reasons, since they name hosts and anyone may ask."""
    found = current.findings()
    parts = {part: "out" if fault else "ok" for part, fault in found.faults.items()}
    return {"status": "ok" if found.ready else "out", "parts": parts}, 200 if found.ready else 503


@blueprint.get("/metrics")
@public
def metrics() -> Response:
    """It has a token of its own, which works while the database is out, and opens nothing else."""
    token = current.programme().settings.metrics_token
    if token is None:
        raise NotFound("Metrics are off. Set RIMSCREEN_METRICS_TOKEN to turn them on.")
    sent = request.headers.get("Authorization", "")
    if not hmac.compare_digest(sent.encode(), f"Bearer {token.get_secret_value()}".encode()):
        return Response("Send the metrics token.\n", 401, {"WWW-Authenticate": "Bearer"}, "text/plain")
    text = generate_latest(Metrics(current.findings(), current.reader()))
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")
