from typing import Annotated

import typer

from rimscreen.core.problems import Problem

SECONDS_TO_ANSWER = 10  # each client starts cold, and on a worker's host every core is busy

app = typer.Typer()


@app.command()
def health(
    worker: Annotated[
        bool, typer.Option("--worker", help="Also require a live worker on this host.")
    ] = False,
    dicom: Annotated[
        bool, typer.Option("--dicom", help="Also require a live DICOM listener on this host.")
    ] = False,
) -> None:
    """Check the database, its version, the object store, the model and the broker. Non-zero if not ready."""
    import socket

    from rimscreen.core.programme import Programme
    from rimscreen.intake import listeners
    from rimscreen.operations import queries
    from rimscreen.operations.readiness import Readiness

    programme = Programme()
    findings = Readiness(programme).look(SECONDS_TO_ANSWER)
    for part, fault in findings.faults.items():
        typer.echo(f"{part}: {fault or 'ok'}")
    if not findings.ready:
        raise Problem("Not ready.")
    if worker:
        with programme.database.read() as db:
            here = [one for one in queries.workers(db) if one.live and one.host == socket.gethostname()]
        if not here:
            raise Problem("No worker on this host has been heard from lately.")
        if all(one.stalled for one in here):
            raise Problem(f"The worker has stalled. {here[0].fault}")
        typer.echo("worker: ok")
    if dicom:
        with programme.database.read() as db:
            if all(one.host != socket.gethostname() for one in listeners.live(db)):
                raise Problem("No DICOM listener on this host has been heard from lately.")
        typer.echo("dicom: ok")
