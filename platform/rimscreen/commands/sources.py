from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from rimscreen.commands.accounts import _transaction
from rimscreen.core.problems import Problem

app = typer.Typer()
source_app = typer.Typer(help="Let cameras and archives send DICOM.", no_args_is_help=True)
app.add_typer(source_app, name="source")


@source_app.command("add")
def add_source(
    ae_title: str,
    site: Annotated[str | None, typer.Option(show_default="main")] = None,
    address: Annotated[
        str | None, typer.Option(help="The only IP address or network from which it may call.")
    ] = None,
    quiet_days: Annotated[
        int, typer.Option(min=0, max=365, help="With no file, before Failsafe lists it. 0 for never.")
    ] = 4,
) -> None:
    """Let the camera or archive with that AE title send DICOM."""
    from rimscreen.intake import sources

    new = sources.NewSource(ae_title=ae_title, site=site, address=address, quiet_days=quiet_days)
    with _transaction() as db:
        source = sources.add_source(db, "command_line", new)
        message = f"{source.name} may now send photographs to the site {source.site.name}."
    typer.echo(message, err=True)


@source_app.command("list")
def list_sources() -> None:
    """List the sources, as CSV."""
    import csv
    import sys

    from rimscreen.views.sources import SourceView, present_sources
    from rimscreen_models.table import as_text

    with _transaction() as db:
        found = [one.model_dump(mode="json").values() for one in present_sources(db).sources]
    rows = [[as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in found]
    csv.writer(sys.stdout).writerows([list(SourceView.model_fields), *rows])


@app.command()
def watch(
    folder: Path,
    site: Annotated[str | None, typer.Option(show_default="your only site, or main")] = None,
    pattern: Annotated[str | None, typer.Option(help="What the names hold: '{patient}_{eye}'.")] = None,
    name: Annotated[
        str | None, typer.Option(help="What the Sources page calls it.", show_default="COMPUTER:FOLDER")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Leave out files from before this day.")
    ] = None,
) -> None:
    """Upload what a camera writes in a folder to RIMSCREEN_URL, with RIMSCREEN_TOKEN, until stopped."""
    from rimscreen.commands.watching.watcher import watch
    from rimscreen.core.settings import load_settings

    if not folder.is_dir():
        raise Problem(f"There is no folder {folder}.")
    watch(load_settings(), folder, site, pattern, name, since)
