import sys
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from rimscreen.problems import Problem

app = typer.Typer()


@app.command()
def upload(
    paths: Annotated[list[Path], typer.Argument(readable=False, help="Files and folders.")],
    site: Annotated[str | None, typer.Option(show_default="your only site, or main")] = None,
    patient: Annotated[str | None, typer.Option(help="The patient's id, if all files are of one.")] = None,
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The visit date, for files without one.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the analyses and write them as CSV.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the CSV here. Implies --wait.")
    ] = None,
) -> None:
    """Send photographs as one batch to the server at RIMSCREEN_URL, with RIMSCREEN_TOKEN."""
    from rimscreen.intake.sender import Sender
    from rimscreen.settings import load_settings
    from rimscreen_models.files import find_files
    from rimscreen_models.names import is_clutter
    from rimscreen_models.table import check_replaceable, write_csv

    files = find_files(paths)
    if out:
        if not out.parent.is_dir():
            raise Problem(f"There is no folder {out.parent} for --out.")
        try:
            check_replaceable(out)
        except ValueError as error:
            raise Problem(str(error)) from None
        files = [file for file in files if file.name != out.name or file.resolve() != out.resolve()]
    if not any(file.exists() for file in files):
        raise Problem(f"There are no files at {paths[0]}.")
    sender = Sender(load_settings(), site, patient, date.date() if date else None)
    line_ids = sender.send(files)
    if wait or out:
        sender.wait()
        # As in `score`, system files that were only found in a folder get no row.
        named = set(paths)
        results = sender.results(
            [
                line
                for line, file in zip(line_ids, files, strict=True)
                if file in named or not is_clutter(str(file))
            ]
        )
        with out.open("w", newline="", encoding="utf-8") if out else nullcontext(sys.stdout) as stream:
            write_csv(results, stream)
    typer.echo(sender.summary(), err=True)
