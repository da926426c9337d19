import pytest
import sqlalchemy as sa
from alembic import command

from rimscreen.accounts.tables import Membership, Site
from rimscreen.core import schema
from rimscreen.core.problems import Problem


def test_tables_and_migrations_agree(clinic):
    command.check(schema.alembic_config(clinic.database))


def test_migrating_again_changes_nothing(clinic):
    schema.migrate(clinic.database)
    assert [site.name for site in clinic.rows(Site)] == ["main"]


def test_foreign_keys_hold_after_migrating(clinic):
    with pytest.raises(sa.exc.IntegrityError), clinic.database.write() as db:
        db.add(Membership(user_id=99, site_id=1))


def test_a_database_of_another_version_is_not_used(clinic):
    with clinic.database.write() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = 'other'"))
    with pytest.raises(Problem, match="rimscreen migrate"):
        schema.require_current(clinic.database)
