"""The `rimscreen` command. Each command imports what it needs when it runs, so `score` starts fast."""

import io
import sys

import typer

from rimscreen.commands import accounts as account_commands
from rimscreen.commands import audit as audit_commands
from rimscreen.commands import backups as backup_commands
from rimscreen.commands import destinations as destination_commands
from rimscreen.commands import intake as intake_commands
from rimscreen.commands import operations as operation_commands
from rimscreen.commands import serving as serving_commands
from rimscreen.commands import sources as source_commands
from rimscreen.core.problems import Problem
from rimscreen_models import commands as model_commands

app = typer.Typer(
    help="Glaucoma screening from fundus photographs. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(serving_commands.app)
app.add_typer(intake_commands.app)
app.add_typer(source_commands.app)
app.add_typer(destination_commands.app, name="destination")
app.add_typer(model_commands.app)
app.add_typer(account_commands.app)
app.add_typer(audit_commands.app, name="audit")
app.add_typer(backup_commands.app)
app.add_typer(operation_commands.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write a CSV in its code page, double-spaced
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="")
    try:
        app()
    except Problem as problem:
        sys.exit(str(problem))
