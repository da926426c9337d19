"""A photograph to try a new installation with."""

from importlib.resources import files

from rimscreen.accounts.queries import sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.programme import Programme
from rimscreen.intake import batches
from rimscreen.intake.reception import Reception, Sent

SAMPLE = files(__name__) / "retina.jpg"


def send_sample(programme: Programme, user: User) -> int:
    """Returns the id of its batch."""
    with programme.database.write() as db:
        batch = batches.open_batch(db, user, sites_of(db, user)[0].name)
    with SAMPLE.open("rb") as file:
        Reception(programme, user, batch).receive(Sent.of("sample.jpg", file))
    batches.close_batch(programme.database, user, batch.id)
    return batch.id
