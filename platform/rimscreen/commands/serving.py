from typing import Annotated

import typer

app = typer.Typer()

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
MOST_JOBS_ON_ONE_MACHINE = 4
DICOM_PROCESSES = 2


@app.command()
def serve(
    port: Port = 8000,
    jobs: Annotated[int | None, typer.Option(min=1, help="Worker processes.", show_default="up to 4")] = None,
    dicom_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Listen for DICOM too, as RIMSCREEN.")
    ] = None,
    dicom_host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines send DICOM.")] = "127.0.0.1",
) -> None:
    """Migrate, then run web, workers and sweeper on this machine, on loopback."""
    from rimscreen.core import schema
    from rimscreen.core.programme import Programme
    from rimscreen.serving import parts

    programme = Programme()
    listener = parts.listen("127.0.0.1", port)
    for_dicom = None if dicom_port is None else parts.listen(dicom_host, dicom_port, "--dicom-port")
    schema.migrate(programme.database)
    programme.prepare()
    dicom = parts.dicom(programme, for_dicom, DICOM_PROCESSES) if for_dicom else []
    workers = parts.workers(programme, jobs, at_most=MOST_JOBS_ON_ONE_MACHINE)
    parts.run(programme, *parts.web(programme, listener, processes=1), *dicom, workers)


@app.command()
def web(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    processes: Annotated[int, typer.Option(min=1, help="Web processes.")] = 2,
) -> None:
    """Run the pages, the API and a sweeper."""
    from rimscreen.core.programme import Programme
    from rimscreen.serving import parts

    programme = Programme()
    programme.prepare()
    parts.run(programme, *parts.web(programme, parts.listen(host, port), processes))


@app.command()
def dicom(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 11112,
    processes: Annotated[int, typer.Option(min=1, help="Listening processes.")] = DICOM_PROCESSES,
) -> None:
    """Run the DICOM listener, as RIMSCREEN, and a sweeper."""
    from rimscreen.core.programme import Programme
    from rimscreen.serving import parts

    programme = Programme()
    programme.prepare()
    parts.run(programme, *parts.dicom(programme, parts.listen(host, port), processes))


@app.command()
def worker(
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Worker processes.", show_default="all cores; with CUDA half, up to 8"),
    ] = None,
) -> None:
    """Run workers and a sweeper."""
    from rimscreen.core.programme import Programme
    from rimscreen.serving import parts

    programme = Programme()
    programme.prepare()
    parts.run(programme, parts.workers(programme, jobs))


@app.command()
def migrate() -> None:
    """Bring the database up to this version of Rimscreen."""
    from rimscreen.core import schema
    from rimscreen.core.database import Database
    from rimscreen.core.settings import load_settings

    schema.migrate(Database(load_settings()))
    typer.echo("The database is up to date.", err=True)
