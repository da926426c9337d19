import csv
import sys
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from rimscreen.core.problems import Problem

app = typer.Typer()


@app.command()
def upload(
    paths: Annotated[list[Path], typer.Argument(readable=False, help="Files, folders and ZIPs.")],
    site: Annotated[str | None, typer.Option(show_default="your only site, or main")] = None,
    patient: Annotated[str | None, typer.Option(help="The patient's id, if all files are of one.")] = None,
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The visit date, for files without one.")
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="A CSV or XLSX manifest.", show_default="a spreadsheet among them")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(help="Which of its columns is which: 'patient_id=NHS number'. The site remembers."),
    ] = None,
    pattern: Annotated[str | None, typer.Option(help="What the names hold: '{patient}_{eye}'.")] = None,
    purpose: Annotated[
        Literal["screening", "history", "validation"],
        typer.Option(help="`history` is never graded. `validation` is a set with a diagnosis column."),
    ] = "screening",
    preview: Annotated[
        bool, typer.Option("--preview", help="Show what --pattern reads in each name, and send nothing.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the analyses and write them as CSV.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the CSV here. Implies --wait.")
    ] = None,
) -> None:
    """Send photographs as one batch to the server at RIMSCREEN_URL, with RIMSCREEN_TOKEN."""
    from rimscreen.commands.sender import Sender
    from rimscreen.core.settings import load_settings
    from rimscreen.intake.limits import MAX_FILES
    from rimscreen.intake.names import is_manifest
    from rimscreen_models.files import find_files, without
    from rimscreen_models.table import check_replaceable, write_csv

    files = find_files(paths)
    if out:
        if not out.parent.is_dir():
            raise Problem(f"There is no folder {out.parent} for --out.")
        try:
            check_replaceable(out)
        except ValueError as error:
            raise Problem(str(error)) from None
        if out.exists() and (is_manifest(out.name) or (manifest and manifest.resolve() == out.resolve())):
            raise Problem(f"{out} is a manifest, so it will not be replaced. Give --out another name.")
        files = without(files, out)
    if not any(file.exists() for file in files):
        raise Problem(f"There are no files at {paths[0]}.")
    if len(files) > MAX_FILES:
        raise Problem(
            f"There are {len(files):,} files, and a batch's limit is {MAX_FILES:,}. Send them in parts."
        )
    if preview:
        _preview(files, pattern)
        return
    files = without(files, manifest) if manifest else files
    columns = dict(map(_heading_and_column, column or []))

    sender = Sender(load_settings(), site, patient, date.date() if date else None, pattern, purpose)
    if columns:
        sender.name_columns(columns)
    sender.send(files, manifest)
    if wait or out:
        sender.wait()
        results = sender.results(files, named=paths)
        with out.open("w", newline="", encoding="utf-8") if out else nullcontext(sys.stdout) as stream:
            write_csv(results, stream)
    typer.echo(sender.summary(), err=True)


def _heading_and_column(option: str) -> tuple[str, str]:
    from rimscreen.intake.columns import HEADINGS

    column, _, heading = map(str.strip, option.partition("="))
    if column not in HEADINGS or not heading:
        raise Problem(f"--column takes NAME=HEADING, where NAME is one of {', '.join(HEADINGS)}.")
    return heading, column


def _preview(files: list[Path], pattern: str | None) -> None:
    from rimscreen.commands.client import Client
    from rimscreen.commands.sender import names_in
    from rimscreen.core.settings import load_settings
    from rimscreen_models.table import as_text

    if not pattern:
        raise Problem("--preview shows what a --pattern reads. Give one.")
    client, names = Client(load_settings()), [name for file in files for name in names_in(file)]
    columns = ("file", "patient_id", "eye", "visit_date", "fault")
    rows: list[tuple[str, ...]] = [columns]
    for start in range(0, len(names), 500):
        answer = client.call(
            "POST", "patterns/preview", json={"pattern": pattern, "files": names[start : start + 500]}
        )
        rows += [tuple(as_text(one[column] or "") for column in columns) for one in answer["files"]]
    csv.writer(sys.stdout).writerows(rows)
