"""The `rimscreen` command. Each command imports what it needs when it runs, so `score` starts fast."""

import typer

from rimscreen_models import commands as model_commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(model_commands.app)


def main() -> None:
    app()
