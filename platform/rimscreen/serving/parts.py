"""The parts of a running installation: web, the DICOM listener, workers and sweeper."""

import ipaddress
import os
import socket
import threading

import typer

from rimscreen.accounts.logins import first_run_link
from rimscreen.core.problems import Problem
from rimscreen.core.programme import Programme
from rimscreen.core.tls import dicom_context
from rimscreen.intake.callers import OUR_AE_TITLE
from rimscreen.records.models import choices
from rimscreen.serving.logs import log_to_stderr
from rimscreen.serving.processes import Child, supervise
from rimscreen.serving.sweeper import Sweeper, steps

MOST_WORKERS_ON_A_GPU = 8


def _check_system() -> None:
    if os.name != "posix":
        raise Problem("The server needs Linux or macOS. On Windows, only `score`, `upload` and `watch` work.")


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    """Bound here, so that a link works as soon as it is printed, and while the web process restarts."""
    _check_system()
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Problem(f"Cannot listen on port {port}: {error.strerror}. Try another {option}.") from error


def web(programme: Programme, listener: socket.socket, processes: int) -> list[Child]:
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
    return [Child("web", ["rimscreen.web", str(listener.fileno())], listener) for _ in range(processes)]


def dicom(programme: Programme, listener: socket.socket, processes: int) -> list[Child]:
    host, port = listener.getsockname()[:2]
    tls = "with" if dicom_context(programme.settings) else "without"
    reach = " Only this machine can reach it." if ipaddress.ip_address(host).is_loopback else ""
    typer.echo(f"Listening for DICOM as {OUR_AE_TITLE} on {host}, port {port}, {tls} TLS.{reach}", err=True)
    arguments = ["rimscreen.listener", str(listener.fileno())]
    return [Child("DICOM", arguments, listener) for _ in range(processes)]


def workers(programme: Programme, processes: int | None, at_most: int | None = None) -> Child:
    from rimscreen_models.analyser import Analyser
    from rimscreen_models.batch import usable_cores

    _check_system()
    # Workers load the model on first use. A damaged one, or a missing GPU, should stop us now.
    try:
        Analyser(programme.bundle, device=programme.settings.device)
    except ValueError as error:
        raise Problem(str(error)) from error
    cores = usable_cores()
    # Each process that feeds a GPU keeps about two cores busy, and takes its own share of the card's memory.
    default = min(max(cores // 2, 1), MOST_WORKERS_ON_A_GPU) if programme.settings.device == "cuda" else cores
    processes = processes or min(default, at_most or default)
    with programme.database.read() as db:
        chosen = choices(db).programme
    typer.echo(f"Workers: {processes}, with the model {chosen or programme.bundle.version}", err=True)
    if chosen not in (None, programme.bundle.version):
        typer.echo(
            f"The Models page has put that in force, in place of {programme.bundle.version}.", err=True
        )
    return Child("workers", ["rimscreen_workers", str(processes)])


def run(programme: Programme, *children: Child) -> None:
    """With a sweeper, until told to stop."""
    log_to_stderr()
    threading.Thread(target=Sweeper(programme, steps()).run, daemon=True).start()
    supervise(children)


def sweep(programme: Programme) -> None:
    """Once, with each step in turn."""
    for step in steps():
        step(programme)
