from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

app = typer.Typer()
user_app = typer.Typer(help="Add users and let them in.", no_args_is_help=True)
site_app = typer.Typer(help="Add and rename sites.", no_args_is_help=True)
app.add_typer(user_app, name="user")
app.add_typer(site_app, name="site")


@user_app.command("add")
def add_user(
    name: str,
    role: Annotated[
        list[str], typer.Option(help="uploader, grader, senior, manager or admin. Repeat for several.")
    ],
    site: Annotated[list[str] | None, typer.Option(help="Repeat for several.", show_default="main")] = None,
    full_name: Annotated[str, typer.Option(help="As it is to stand on reports.")] = "",
    trainee: Annotated[bool, typer.Option("--trainee", help="Read each of their grades again.")] = False,
) -> None:
    """Add a user, and print the one-time link at which they set a password."""
    from rimscreen.accounts import actions

    with _transaction() as db:
        user = actions.add_user(db, "command_line", name, role, site or None, full_name)
        if trainee:
            actions.make_trainee(db, "command_line", user)
    link(name)


@user_app.command()
def link(name: str) -> None:
    """Print a new one-time link, for a forgotten password."""
    from rimscreen.accounts import actions, queries
    from rimscreen.core.settings import load_settings

    with _transaction() as db:
        path = actions.invite(db, "command_line", queries.get_user(db, name))
    typer.echo(f"{name} can set a password at this link, once, within a week:", err=True)
    typer.echo(load_settings().base_url + path)


@user_app.command()
def reset_second_factor(name: str) -> None:
    """Remove the second factor of a user who has lost it and their recovery codes."""
    from rimscreen.accounts import queries, second_factors

    with _transaction() as db:
        second_factors.reset(db, "command_line", queries.get_user(db, name).id)
    typer.echo(f"{name} now has no second factor, and is logged out.", err=True)


@site_app.command("add")
def add_site(
    name: str,
    register: Annotated[
        str | None, typer.Option(metavar="SITE", help="A site that gives patients the same ids as this one.")
    ] = None,
) -> None:
    """Add a site. It numbers its own patients, unless it shares another site's register."""
    from rimscreen.accounts import actions

    with _transaction() as db:
        actions.add_site(db, "command_line", name, register)
    numbering = f"shares the patient ids of {register}" if register else "has patient ids of its own"
    typer.echo(f"Added the site {name}, which {numbering}.", err=True)


@site_app.command()
def rename(name: str, new_name: str) -> None:
    """Rename a site. Scripts and manifests must then use its new name."""
    from rimscreen.accounts import actions, queries

    with _transaction() as db:
        site = actions.rename_site(db, "command_line", queries.get_site(db, name).id, new_name)
    typer.echo(f"The site {name} is now called {site.name}.", err=True)


@app.command()
def token(
    name: str,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke all the user's tokens instead.")] = False,
) -> None:
    """Print a new API token for a user."""
    from rimscreen.accounts import actions, queries

    with _transaction() as db:
        user = queries.get_user(db, name)
        if revoke:
            message = f"Tokens revoked: {actions.revoke_api_tokens(db, 'command_line', user)}."
        else:
            message = actions.add_api_token(db, "command_line", user)
    typer.echo(message, err=revoke)


@contextmanager
def _transaction() -> Iterator["Session"]:
    from rimscreen.core import schema
    from rimscreen.core.database import Database
    from rimscreen.core.settings import load_settings

    database = Database(load_settings())
    schema.require_current(database)
    with database.write() as db:
        yield db
