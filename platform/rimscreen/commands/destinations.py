import sys
from pathlib import Path
from typing import Annotated

import typer

from rimscreen.commands.accounts import _transaction
from rimscreen.core.problems import Problem

app = typer.Typer(help="Say where results go.", no_args_is_help=True)


@app.command()
def add(
    name: str,
    url: Annotated[str, typer.Argument(help="dicom://AE_TITLE@HOST:PORT, or a FHIR server's base URL.")],
    site: Annotated[list[str] | None, typer.Option(help="Repeat for several.", show_default="main")] = None,
    user: Annotated[str | None, typer.Option(help="A user name, or an OAuth client's id.")] = None,
    password: Annotated[
        bool, typer.Option("--password", help="Ask for its password, or with no --user, a bearer token.")
    ] = False,
    token_url: Annotated[str | None, typer.Option(help="For OAuth client credentials.")] = None,
    id_system: Annotated[
        str | None, typer.Option(help="The URI of your patient ids on a FHIR server.")
    ] = None,
    authority: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A private CA's certificate, as PEM.")
    ] = None,
) -> None:
    """Add an archive or a FHIR server. It gets the results that are decided from now on."""
    from pydantic import ValidationError

    from rimscreen.deliveries import destinations

    secret = None
    if password:  # never an argument, which others on the machine could read
        secret = (
            typer.prompt("Password", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
        )
    given = {"name": name, "url": url, "sites": site or None, "user_name": user, "password": secret}
    given |= {"token_url": token_url, "id_system": id_system}
    given["authority"] = authority.read_text("ascii", "ignore") if authority else None
    try:
        entry = destinations.DestinationEntry.model_validate(given)
    except ValidationError as error:
        raise Problem(
            f"Check the {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg'].lower()}."
        ) from None
    with _transaction() as db:
        sites = ", ".join(link.site.name for link in destinations.add(db, "command_line", entry).links)
    typer.echo(f"Added the destination {name}. It gets the results of {sites} from now on.", err=True)


@app.command("list")
def list_them() -> None:
    """Print each destination, with its sites and how many results wait for it."""
    from rimscreen.deliveries import overview

    with _transaction() as db:
        for one in overview.present_destinations(db).destinations:
            state = "Paused." if one.paused else one.fault or ""
            typer.echo(
                f"{one.name}\t{one.url}\t{', '.join(one.sites)}\t{one.waiting} waiting\t{state}".strip()
            )


@app.command()
def test(name: str) -> None:
    """Call a destination, and send it nothing about a patient."""
    from rimscreen.core import schema
    from rimscreen.core.programme import Programme
    from rimscreen.deliveries import overview

    schema.require_current((programme := Programme()).database)
    tried = overview.try_out(programme, name)
    if not tried.ok:
        raise Problem(tried.message)
    typer.echo(tried.message, err=True)


@app.command()
def pause(
    name: str, resume: Annotated[bool, typer.Option("--resume", help="Resume it instead.")] = False
) -> None:
    """Pause a destination. Its results wait meanwhile."""
    from rimscreen.deliveries import destinations

    with _transaction() as db:
        destinations.set_paused(db, "command_line", destinations.get_destination(db, name).id, not resume)
    typer.echo(f"{name} {'gets its results again' if resume else 'is paused'}.", err=True)
