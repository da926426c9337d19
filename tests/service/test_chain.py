"""The audit trail cannot be changed, and a change that is forced on it is found."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic import command

from rimscreen.accounts.events import record
from rimscreen.audit import digests
from rimscreen.audit.tables import Event, Unsealed
from rimscreen.core import schema
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.trail import chain, heads, sweeps
from rimscreen.trail.tables import Link
from rimscreen.trail.verification import faults
from tests.service.clinic import embedded

GUARDED = ("events", "links", "mentions")


def happen(programme, count=1):
    with programme.database.write() as db:
        for number in range(count):
            record(db, "command_line", "protocol_changed", sample_rate=0.1 + number, by={10: "я", 9: (1e-7,)})


def force(programme, *statements):
    """As the database's owner can, by dropping the triggers first."""
    with programme.database.write() as db:
        for table in GUARDED:
            if db.get_bind().dialect.name == "sqlite":
                for what in ("update", "delete", "replace"):
                    db.execute(sa.text(f"DROP TRIGGER IF EXISTS {table}_no_{what}"))
            else:
                db.execute(sa.text(f"DROP TRIGGER IF EXISTS append_only ON {table}"))
        for statement in statements:
            db.execute(sa.text(statement))


def remove(where):
    by_event = where.replace("id", "event_id")
    return [f"DELETE FROM events WHERE {where}", *(f"DELETE FROM {t} WHERE {by_event}" for t in GUARDED[1:])]


@pytest.fixture
def programme(settings):
    programme = Programme(Settings(**settings))
    programme.objects.prepare()
    yield programme
    programme.database.engine.dispose()


@pytest.fixture
def trail(programme):
    """Six sealed events."""
    schema.migrate(programme.database)
    happen(programme, 6)
    sweeps.sweep(programme)
    return programme


def test_the_database_refuses_every_change(trail, stack):
    wipe = "TRUNCATE {0}" if stack == "scale" else "REPLACE INTO {0} SELECT * FROM {0}"
    for table in GUARDED:
        for statement in ("UPDATE {0} SET id = id", "DELETE FROM {0}", "DELETE FROM {0} WHERE id = 6", wipe):
            with pytest.raises(sa.exc.IntegrityError, match="append-only"), trail.database.write() as db:
                db.execute(sa.text(statement.format(table)))
    assert list(faults(trail)) == []


COPY = (
    "INSERT INTO events SELECT {}, created_at, kind, actor, actor_id, study_id, details FROM events LIMIT 1"
)


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        (["UPDATE events SET study_id = 1 WHERE id = 3"], "Event 3 was changed."),
        (["UPDATE events SET details = '{}' WHERE id = 6"], "Event 6 was changed."),
        (["DELETE FROM mentions WHERE event_id = 2"], "Event 2 was changed."),
        (["DELETE FROM events WHERE id = 4"], "Event 4 was removed."),
        (remove("id IN (3, 4)"), "2 of the chain's events were removed, after event 2 and before event 5."),
        (remove("id > 4"), "The last 2 of 6 events were removed: those after event 4."),
        (remove("id > 0"), "The last 6 of 6 events were removed: all."),
        ([COPY.format(900)], "Event 900 was inserted: it is not in the chain."),
        ([COPY.format(0)], "Event 0 was inserted: it is not in the chain."),
    ],
)
def test_a_forced_change_is_named_however_long_the_programme_runs_on(trail, statements, fault):
    force(trail, *statements)
    for _ in range(2):
        happen(trail, 5)
        sweeps.sweep(trail)
        assert list(faults(trail)) == [fault]


def test_a_change_before_sealing_is_found(trail):
    happen(trail, 2)
    force(trail, "UPDATE events SET actor = 'worker' WHERE id = 7", "DELETE FROM events WHERE id = 8")
    assert list(faults(trail)) == ["Event 7 was changed.", "Event 8 was removed."]


@embedded
def test_a_chain_rewritten_with_sound_hashes_is_found(trail):
    noted = chain.seal(trail)
    force(trail, *remove("id > 3"))
    happen(trail, 4)
    with trail.database.write() as db:
        chain._extend(db)
    (fault,) = faults(trail)
    assert "rewritten at or before link 6" in fault

    # Someone who holds the object store too is caught only by a head that was written down.
    trail.objects.delete(*trail.objects.keys(heads.BREAKS))
    assert list(faults(trail)) == []
    assert list(faults(trail, [noted])) == [fault]


@embedded
@pytest.mark.parametrize("change", ["details = 'x'", "details = '[1]'", "created_at = 'x'", "kind = x'ff'"])
def test_an_event_that_no_longer_reads_is_named_and_stops_nothing(trail, change):
    happen(trail, 2)
    force(trail, f"UPDATE events SET {change} WHERE id IN (2, 7)")
    assert list(faults(trail)) == ["Event 2 was changed.", "Event 7 was changed."]


@embedded
def test_a_check_of_the_wrong_database_leaves_the_right_one_whole(trail, settings, tmp_path):
    wrong = Programme(Settings(**settings, database_url=f"sqlite:///{tmp_path}/empty.sqlite"))
    schema.migrate(wrong.database)
    assert (len(list(faults(wrong))), list(faults(trail))) == (1, [])


def test_a_lost_head_is_not_quietly_replaced(trail):
    trail.objects.delete(heads.HEAD)
    happen(trail)
    sweeps.sweep(trail)
    (fault,) = faults(trail)
    assert "head was lost" in fault


@pytest.mark.parametrize("stack", ["scale"])
def test_an_event_that_commits_late_is_chained_and_holds_nobody_up(trail):
    with trail.database.write() as slow:
        record(slow, "worker", "batch_closed")
        slow.flush()
        happen(trail)
        assert chain.seal(trail).length == 7
    assert list(faults(trail)) == []
    with trail.database.read() as db:
        assert db.scalars(sa.select(Link.event_id).where(Link.id > 6).order_by(Link.id)).all() == [8, 7]


def test_writers_sweepers_and_verifiers_run_at_once(programme, monkeypatch):
    schema.migrate(programme.database)
    monkeypatch.setattr(chain, "EVENTS_A_TURN", 4)

    def work(_):
        found = []
        for _ in range(6):
            happen(programme, 5)
            sweeps.sweep(programme)
            found += faults(programme)
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[]] * 4
    assert chain.seal(programme).length == 120


def test_events_from_before_the_chain_join_it(programme):
    command.upgrade(schema.alembic_config(programme.database), "0003")
    with programme.database.write() as db:
        db.add_all(Event(kind="site_added", actor="command_line", details={"site_id": 1}) for _ in range(3))
    schema.migrate(programme.database)
    assert list(faults(programme)) == []
    assert chain.seal(programme).length == 3
    with programme.database.read() as db:
        assert not db.scalars(sa.select(Unsealed)).all()


def test_the_hashes_never_change():
    at = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    event = digests.of_event(at, "study_viewed", "user", 1, 2, {"b": [0.1, None], "a": "я"})
    assert digests.of_link(digests.START, 3, event, [(1, "study 2", at)]) == (
        "eec724a0e7bb7800ac63b2499bd948918767ca13438e5e5f953d8eacb1479f8b"
    )


@embedded
def test_the_command_prints_the_head_or_the_faults(trail, installation):
    head = installation.run("audit", "verify").stdout.strip()
    assert head == str(chain.seal(trail))
    force(trail, "DELETE FROM events WHERE id = 6")
    broken = installation.run("audit", "verify", "--head", head, check=False)
    assert (broken.returncode, broken.stdout) == (1, "Event 6 was removed.\n")
