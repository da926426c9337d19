"""The `rimscreen` command. Each command imports what it needs when it runs, so `score` starts fast."""

import sys

import typer

from rimscreen.accounts import commands as account_commands
from rimscreen.audit import commands as audit_commands
from rimscreen.backups import commands as backup_commands
from rimscreen.intake import commands as intake_commands
from rimscreen.operations import commands as operation_commands
from rimscreen.problems import Problem
from rimscreen.serving import commands as serving_commands
from rimscreen_models import commands as model_commands

app = typer.Typer(
    help="Glaucoma screening from fundus photographs. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(serving_commands.app)
app.add_typer(intake_commands.app)
app.add_typer(model_commands.app)
app.add_typer(account_commands.app)
app.add_typer(audit_commands.app, name="audit")
app.add_typer(backup_commands.app)
app.add_typer(operation_commands.app)


def main() -> None:
    try:
        app()
    except Problem as problem:
        sys.exit(str(problem))
