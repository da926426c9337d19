"""Connections, transactions and column types that behave alike on SQLite and PostgreSQL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from sqlite3 import Connection as SQLiteConnection
from typing import Any, ClassVar, Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.settings import Settings
from rimscreen.core.turns import next_in_line, only_bulk_writer

MAX_ID = 2**31 - 1
SECONDS_A_WRITER_MAY_IDLE = 30
POSTGRESQL_OPTIONS = {
    # So that a server whose machine has vanished is an outage within half a minute, and not after hours.
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
}
TOO_LONG_TO_INDEX = "54000"  # PostgreSQL's code

LockName = Literal["writers", "objects"]
LOCKS: dict[LockName, int] = {"writers": 3, "objects": 4}  # migrations hold 1, and the trail's sealers 2


def now() -> datetime:
    return datetime.now(UTC)


class Moment(sa.TypeDecorator[datetime]):
    """Kept as UTC without a zone, because SQLite would drop it."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def storable(text: str | None) -> str | None:
    """PostgreSQL refuses NUL and lone surrogates, and cameras and file names hold both."""
    return text and text.replace("\0", "\ufffd").encode(errors="replace").decode()


class Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return storable(value)


class Table(DeclarativeBase):
    metadata = sa.MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        Literal: Text,
        datetime: Moment,
        float: sa.Double,
        dict[str, Any]: sa.JSON(none_as_null=True),
        list[int]: sa.JSON,
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


Row = TypeVar("Row", bound=Table)


def partial_index(*columns: str, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(
        None, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


class Database:
    def __init__(self, settings: Settings, wake: Callable[[str], None] = lambda kind: None) -> None:
        """`wake` tells the workers that jobs of a kind wait. Without it they learn from the sweeper."""
        self.wake = wake
        url = settings.database_url or f"sqlite:///{settings.in_data('rimscreen.sqlite')}"
        embedded = url.startswith("sqlite")
        try:
            self.engine = sa.create_engine(
                url,
                connect_args={"timeout": 30, "isolation_level": None} if embedded else POSTGRESQL_OPTIONS,
                pool_pre_ping=not embedded,
                # A request may hold two connections, one to read and one to write. Each is made when needed.
                pool_size=10,
                max_overflow=15,
                hide_parameters=True,  # they hold patients' names, and errors are logged
            )
        except (ValueError, sa.exc.ArgumentError):
            raise Problem("RIMSCREEN_DATABASE_URL is not a URL that can be read.") from None
        if embedded:
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
            sa.event.listen(self.engine, "begin", _begin_sqlite)
        else:
            sa.event.listen(self.engine, "connect", _set_up_postgresql)
            sa.event.listen(self.engine, "begin", _begin_postgresql)
            sa.event.listen(self.engine, "handle_error", _as_outage)
        self.writer = self.engine.execution_options(writes=True)

    def read(self) -> Session:
        """A session that locks nothing and is never committed. Each query sees the latest commit."""
        return Session(self.engine, autoflush=False)

    @contextmanager
    def write(self, *, alone: bool = False, bulk: bool = False) -> Iterator[Session]:
        """One transaction. Keep it short and never nest it: on SQLite it shuts out all other writers.

        With `alone` it does so on PostgreSQL too: any other has either ended before it, or begins after it.
        A `bulk` one is one of many, as in an upload, and on SQLite it lets others go first.
        """
        writer = self.writer.execution_options(alone=True) if alone else self.writer
        kinds: set[str] = set()
        queues = bulk and self.engine.dialect.name == "sqlite"
        with (
            only_bulk_writer(str(self.engine.url.database)) if queues else nullcontext(),
            Session(writer, expire_on_commit=False, info={"wake": kinds}) as db,
            db.begin(),
        ):
            yield db
        for kind in kinds:
            self.wake(kind)

    def check(self) -> None:
        try:
            with self.read() as db:
                db.execute(sa.select(1))
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).splitlines()[0]
            raise Unavailable(f"Cannot reach the database (RIMSCREEN_DATABASE_URL): {cause}") from error


def wake_after_commit(db: Session, kind: str) -> None:
    """Any sooner, and a worker would look for a job that it cannot yet see."""
    db.info.get("wake", set()).add(kind)


def lock(db: Session, table: type[Row], *where: sa.ColumnElement[bool]) -> Sequence[Row]:
    """Fresh rows, which no other transaction can change until this one ends.

    To avoid deadlocks, lock in this order: register, batch, job, study.
    """
    query = sa.select(table).where(*where).order_by(table.id).with_for_update(key_share=True, of=table)
    return db.scalars(query.execution_options(populate_existing=True)).all()


def lock_named(db: Session, name: LockName, *, alone: bool) -> None:
    """Many transactions may hold it together, or one alone. On SQLite every writer is alone anyway."""
    connection = db.connection()
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT {_named_lock(name, alone)}")


def _named_lock(name: LockName, alone: bool) -> str:
    return f"pg_advisory_xact_lock{'' if alone else '_shared'}({LOCKS[name]})"


def _set_up_sqlite(connection: SQLiteConnection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # or an erased patient's name would stay in the file
    # Not WAL, which can corrupt the file in the SQLite that Debian 12 ships.
    connection.execute("PRAGMA journal_mode = TRUNCATE")


def _begin_sqlite(connection: sa.Connection) -> None:
    # A transaction that reads and then writes fails at once unless it took the lock at its start.
    if connection.get_execution_options().get("writes"):
        with next_in_line(str(connection.engine.url.database)):
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def _set_up_postgresql(connection: Any, _: object) -> None:
    # A prepared statement stays in one session. A pooler changes those, and so makes up a process id.
    (pid,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.commit()
    if pid != connection.info.backend_pid:
        connection.prepare_threshold = None


def _begin_postgresql(connection: sa.Connection) -> None:
    """Nothing is set for longer than a transaction, since behind a pooler the next has another session."""
    options = connection.get_execution_options()
    first = "SET LOCAL jit = off"  # it would compile a long list's query on every call
    if options.get("writes"):
        # Or a process that is paused, or cut off, would keep its locks for ever.
        first += f"; SET LOCAL idle_in_transaction_session_timeout = '{SECONDS_A_WRITER_MAY_IDLE}s'"
        first += f"; SELECT {_named_lock('writers', options.get('alone', False))}"
    connection.exec_driver_sql(first)


def _as_outage(fault: sa.engine.ExceptionContext) -> BaseException | None:
    """An `OperationalError` is an outage: a lost connection always is one, and bad input never."""
    if getattr(fault.original_exception, "sqlstate", None) == TOO_LONG_TO_INDEX:
        return Problem("An id or a name is too long to keep.", code="too_long")
    if fault.is_disconnect and fault.sqlalchemy_exception and not fault.is_pre_ping:
        return sa.exc.OperationalError(None, None, fault.original_exception, connection_invalidated=True)
    return None
