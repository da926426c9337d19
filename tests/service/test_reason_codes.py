"""The first release knew some states by their sentences. Upgrading gives each a code."""

import sqlalchemy as sa

from rimscreen.core import schema
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.records.tables.intake import Line


def test_stored_sentences_become_codes(settings):
    database = Programme(Settings(**settings)).database
    with schema.changing(database) as connection:
        schema.upgrade(connection, "0007")

        def add(name, /, **values):
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert().values(created_at=now().replace(tzinfo=None), **values))

        add("users", name="ann", role="admin", active=True)
        counts = {"manifests": 0, "received": 0, "active_at": now().replace(tzinfo=None)}
        add("batches", site_id=1, uploader_id=1, cancelled=False, **counts)
        add("photographs", site_id=1, batch_id=1, sha256="0" * 64, size=1, erased=False)
        for reason in ("The analysis was cancelled.", "It crashed."):
            unset = {"bulk": False, "suspect": False, "holds_study": False, "attempts_alone": 0}
            add("jobs", photograph_id=1, state="failed", reason=reason, **unset)
        for status, reason in [
            ("duplicate", "The same file was sent before, and is held."),
            ("duplicate", "It was held, and a manager discarded it."),
            ("refused", "It was held, and a manager discarded it."),
            ("refused", "It is empty."),
        ]:
            add(
                "receipt_lines",
                batch_id=1,
                site_id=1,
                file="a.jpg",
                kind="file",
                status=status,
                reason=reason,
            )
    schema.migrate(database)

    with database.read() as db:
        assert db.scalars(sa.select(AnalysisJob.cancelled).order_by(AnalysisJob.id)).all() == [True, False]
        codes = db.scalars(sa.select(Line.reason_code).order_by(Line.id)).all()
    assert codes == ["still_held", "discarded", "discarded", None]
    database.engine.dispose()
