from typing import Annotated

import typer

app = typer.Typer(help="The audit trail.", no_args_is_help=True)


@app.command()
def verify(
    head: Annotated[
        list[str] | None, typer.Option(help="A head that an earlier run printed, which must still hold.")
    ] = None,
) -> None:
    """Check that no event was changed, inserted or removed. Prints each fault, or else the chain's head."""
    from rimscreen.core import schema
    from rimscreen.core.problems import Problem
    from rimscreen.core.programme import Programme
    from rimscreen.trail import heads, verification

    try:
        noted = [heads.Head.parse(one) for one in head or ()]
    except ValueError:
        raise Problem("A head is a number, a colon and a hash, as this command prints it.") from None
    programme = Programme()
    schema.require_current(programme.database)
    programme.objects.prepare()
    count = 0
    for fault in verification.faults(programme, noted):
        typer.echo(fault)
        count += 1
    if count:
        raise Problem(f"The audit trail is broken. Faults: {count:,}.")
    with programme.database.read() as db:
        tip = heads.tip(db)
    typer.echo(f"The audit trail is whole. Events: {tip.length:,}. Its head is:", err=True)
    typer.echo(tip)
