from rimscreen.failsafe import look_backs
from rimscreen.programme import Programme

SECONDS = 0.5


def sweep(programme: Programme) -> None:
    look_backs.feed(programme.database, SECONDS)
