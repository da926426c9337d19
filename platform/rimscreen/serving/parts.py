"""The parts of a running installation: web, workers and sweeper."""

import logging
import socket
from collections.abc import Callable

import typer
from sqlalchemy.exc import OperationalError

from rimscreen import features
from rimscreen.accounts.logins import first_run_link
from rimscreen.analysis import jobs
from rimscreen.intake.batches import sweep_batches
from rimscreen.patients.erasure import dispose
from rimscreen.problems import Problem
from rimscreen.programme import Programme
from rimscreen.serving.processes import Child

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    """Bound here, so that a link works as soon as it is printed, and while the web process restarts."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Problem(f"Cannot listen on port {port}: {error.strerror}. Try another --port.") from error


def web(programme: Programme, listener: socket.socket, processes: int) -> Child:
    settings = programme.settings
    host, port = listener.getsockname()[:2]
    url = settings.base_url if "url" in settings.model_fields_set else f"http://{host}:{port}"
    typer.echo(f"Rimscreen is at {url}", err=True)
    if not (settings.database_url and settings.s3_url):
        typer.echo(f"Its data is in {settings.data}", err=True)
    with programme.database.write() as db:
        link = first_run_link(db)
    if link:
        typer.echo("Open this one-time link to make the administrator:", err=True)
        typer.echo(url + link)
    return Child("web", ["rimscreen.web", str(listener.fileno()), str(processes)], listener)


def workers(programme: Programme, processes: int) -> Child:
    from rimscreen_models.analyser import Analyser

    # Workers load the model on first use. A damaged one, or a missing GPU, should stop us now.
    try:
        Analyser(programme.bundle, device=programme.settings.device)
    except ValueError as error:
        raise Problem(str(error)) from error
    typer.echo(f"Workers: {processes}, with the model {programme.bundle.version}", err=True)
    return Child("workers", ["rimscreen_workers", str(processes)])


def sweeper(programme: Programme) -> Callable[[], None]:
    def sweep_or_log() -> None:
        try:
            sweep(programme)
        except OperationalError as outage:
            log.warning("The sweeper cannot use the database: %s", outage.orig)
        except Exception:
            log.exception("The sweep failed")

    return sweep_or_log


def sweep(programme: Programme) -> None:
    """Picks up whatever a crash or a lost message dropped. Any number may run at once."""
    with programme.database.write() as db:
        jobs.free_expired(db)
        waiting = jobs.any_waiting(db)
    if waiting:
        programme.broker.wake_workers()
    sweep_batches(programme.database)
    jobs.release_overdue(programme.database)
    programme.broker.tidy()
    dispose(programme)
    for feature in features.modules("sweeps"):
        feature.sweep(programme)
