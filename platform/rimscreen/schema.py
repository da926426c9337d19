"""Every table, and the migrations that make them."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from rimscreen import features
from rimscreen.database import Database, Table
from rimscreen.problems import Problem

features.modules("tables")
metadata = Table.metadata


def alembic_config(database: Database) -> Config:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", "rimscreen_migrations:")
    return config


def migrate(database: Database) -> None:
    database.check()
    command.upgrade(alembic_config(database), "head")


def require_current(database: Database) -> None:
    """Sets up an empty database. One with data in it is migrated only when someone asks."""
    database.check()
    with database.engine.connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        migrate(database)
    elif revision != ScriptDirectory.from_config(alembic_config(database)).get_current_head():
        raise Problem("The database is from another version of Rimscreen. Run `rimscreen migrate`.")
