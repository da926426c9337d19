import sqlalchemy as sa

from rimscreen.core.broker import EXPORT
from rimscreen.core.programme import Programme
from rimscreen.reports import exports


def sweep(programme: Programme) -> None:
    with programme.database.read() as db:
        if db.scalar(sa.select(sa.exists().where(exports.claimable()))):
            programme.broker.wake_workers(EXPORT)
    exports.expire(programme)
