from rimscreen.core.programme import Programme
from rimscreen.follow_up import look_backs

SECONDS = 0.5


def sweep(programme: Programme) -> None:
    look_backs.feed(programme.database, SECONDS)
