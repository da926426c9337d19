"""Chain events and add referrals."""

import sqlalchemy as sa
from alembic import op

from rimscreen.audit import digests

revision = "0004"
down_revision = "0003"

REFUSAL = "The audit trail is append-only."


def upgrade() -> None:
    _add_chain()
    _queue_earlier_events()
    _make_append_only("events", "links", "mentions")


def _add_table(name: str, *columns: sa.schema.SchemaItem, numbered: bool = True) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=numbered),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *columns,
    )


def _add_index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns)


def _add_chain() -> None:
    op.drop_index("ix_events_actor_id", "events")
    op.drop_index("ix_events_study_id", "events")
    _add_index("events", "created_at", "id")
    _add_index("events", "actor_id", "created_at", "id")
    _add_index("events", "kind", "created_at", "id")
    _add_table(
        "unsealed_events",
        sa.Column("event_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
    )
    _add_table(
        "links",
        sa.Column("event_id", sa.Integer(), nullable=False, index=True),
        sa.Column("digest", sa.Text(), nullable=False),
        numbered=False,
    )
    _add_table(
        "mentions",
        sa.Column("event_id", sa.Integer(), nullable=False, index=True),
        sa.Column("site_id", sa.Integer()),
        sa.Column("subject", sa.Text(), nullable=False, index=True),
    )
    _add_index("mentions", "site_id", "created_at", "event_id")


def _queue_earlier_events() -> None:
    db, tables = op.get_bind(), sa.MetaData()
    events, unsealed = (sa.Table(name, tables, autoload_with=db) for name in ("events", "unsealed_events"))
    read = sa.select(*events.c["id", "created_at", "kind", "actor", "actor_id", "study_id", "details"])
    after = 0
    while rows := db.execute(read.where(events.c.id > after).order_by(events.c.id).limit(5000)).all():
        db.execute(
            unsealed.insert(),
            [
                {"event_id": row[0], "created_at": row[1], "digest": digests.of_event(*row[1:])}
                for row in rows
            ],
        )
        after = rows[-1].id


def _make_append_only(*tables: str) -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{REFUSAL}'; END $$"
        )
        for table in tables:
            op.execute(
                f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
            )
            op.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER append_only")  # also as a replica
        return
    refuse = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    for table in tables:
        op.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {refuse}")
        op.execute(f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}")
        # REPLACE deletes a row without firing the trigger above.
        taken = f"WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id)"
        op.execute(f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} {taken} {refuse}")
