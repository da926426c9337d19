from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rimscreen.core.problems import Problem

if TYPE_CHECKING:
    from rimscreen.backups.folder import BackupManifest

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier backup to bring up to date.")],
    recheck: Annotated[
        bool, typer.Option("--recheck", help="Hash the earlier copies too, and replace any that are damaged.")
    ] = False,
    encrypt_to: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="An age public key. Repeat it for more than one.")
    ] = None,
) -> None:
    """Copy the database and the object store into a folder, while Rimscreen runs."""
    from rimscreen.backups.backup import back_up
    from rimscreen.core.programme import Programme

    with _database_errors("The backup failed"):
        made = back_up(Programme(), folder, recheck=recheck, public_keys=encrypt_to or ())
    changes = f"Objects copied: {made.copied:,}. Removed, as erased or replaced: {made.removed:,}."
    typer.echo(f"Backed up {_describe(made.manifest)}. {changes}", err=True)
    for key in made.lost:
        typer.echo(f"{key} is missing or damaged in the object store.")
    if made.lost:
        raise Problem(f"The backup has all else, but lacks these photographs: {len(made.lost):,}.")


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A backup.")],
    check: Annotated[bool, typer.Option("--check", help="Check every hash, and restore nothing.")] = False,
    without_damaged: Annotated[
        bool, typer.Option("--without-damaged", help="Go on without any missing or damaged objects.")
    ] = False,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The age key file, for an encrypted backup.")
    ] = None,
) -> None:
    """Check every hash in a backup, and restore it into an empty installation."""
    from rimscreen.backups import restore as steps
    from rimscreen.backups.encryption import Encryption
    from rimscreen.backups.folder import BackupFolder
    from rimscreen.core.programme import Programme

    source = BackupFolder(folder, Encryption(key_file=key))
    with _database_errors("The restore failed"), source.reading() as manifest:
        steps.check_files(source, manifest)
        steps.check_key(source, manifest, needed=not check)
        programme = None if check else Programme()
        if programme:
            steps.check_empty(programme, source, manifest)
        faulty = set()
        for entry, fault in steps.faulty_objects(source, manifest):
            typer.echo(f"{entry.key} is {fault}: {source.path_of(entry.sha256)}")
            faulty.add(entry.key)
        if faulty and (check or not without_damaged):
            raise Problem(
                f"Objects that are missing or damaged: {len(faulty):,}. Nothing was restored. "
                "Replace them from another backup, or restore with --without-damaged."
            )
        paused = steps.restore(programme, source, manifest, faulty) if programme else []
    left_out = f" Objects left out: {len(faulty):,}." if faulty else ""
    typer.echo(f"{'Checked' if check else 'Restored'} {_describe(manifest)}.{left_out}", err=True)
    if paused:
        typer.echo(
            f"These destinations are paused, and get no results: {', '.join(paused)}. If this installation "
            "takes the old one's place, run `rimscreen destination resume NAME` for each.",
            err=True,
        )


def _describe(manifest: "BackupManifest") -> str:
    return (
        f"{sum(manifest.rows.values()):,} rows and {manifest.objects:,} objects "
        f"({manifest.bytes / 10**6:,.1f} MB), as of {manifest.made_at:%Y-%m-%d %H:%M} UTC"
    )


@contextmanager
def _database_errors(failure: str) -> Iterator[None]:
    import sqlite3

    from sqlalchemy.exc import DBAPIError

    try:
        yield
    except DBAPIError as error:
        raise Problem(f"{failure}: {str(error.orig).splitlines()[0]}") from error
    except sqlite3.Error as error:
        raise Problem(f"{failure}, with a scratch file in TMPDIR: {error}") from error
