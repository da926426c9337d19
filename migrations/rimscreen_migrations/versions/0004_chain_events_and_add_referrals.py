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
    _add_follow_ups()
    _add_look_backs()


def _add_table(name: str, *columns: sa.schema.SchemaItem, numbered: bool = True) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=numbered),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *columns,
    )


def _add_index(table: str, *columns: str, where: str | None = None, unique: bool = False) -> None:
    name, rows = f"ix_{table}_{'_'.join(columns)}", sa.text(where) if where else None
    op.create_index(name, table, columns, unique=unique, sqlite_where=rows, postgresql_where=rows)


def _author() -> sa.Column[int]:
    return sa.Column("author_id", sa.Integer(), sa.ForeignKey("users.id"), nullable=False)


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


def _add_follow_ups() -> None:
    op.add_column("studies", sa.Column("outcome_at", sa.DateTime()))
    # A referral that came with a moved photograph has no decision of its own.
    op.execute(
        "UPDATE studies SET outcome_at = coalesce((SELECT min(created_at) FROM decisions "
        "WHERE study_id = studies.id AND outcome = studies.outcome), created_at) WHERE outcome IS NOT NULL"
    )
    _add_index("studies", "outcome")
    _add_index("studies", "state", where="state = 'analysing'")
    _add_index("studies", "retake_of_id", where="retake_of_id IS NOT NULL")
    _add_table(
        "follow_ups",
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False),
        _author(),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("track", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("due_at", sa.DateTime()),
        sa.Column("ended_at", sa.DateTime()),
    )
    _add_index("follow_ups", "study_id", "id")
    _add_index("follow_ups", "study_id", where="ended_at IS NULL", unique=True)
    _add_table(
        "dismissals",
        _author(),
        sa.Column("list_name", sa.Text(), nullable=False),
        sa.Column("row_id", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
    )
    _add_index("dismissals", "list_name", "row_id")


def _add_look_backs() -> None:
    _add_table(
        "look_backs",
        _author(),
        sa.Column("grader_id", sa.Integer(), sa.ForeignKey("users.id")),
        sa.Column("model", sa.Text()),
        sa.Column("first_date", sa.Date()),
        sa.Column("last_date", sa.Date()),
        sa.Column("site_ids", sa.JSON(), nullable=False),
        sa.Column("feeds", sa.Boolean(), nullable=False),
    )
    _add_table(
        "look_back_studies",
        sa.Column("look_back_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("before", sa.Text()),
        sa.Column("after", sa.Text()),
        sa.UniqueConstraint("look_back_id", "study_id"),
    )
    _add_index("look_back_studies", "look_back_id", "state", "site_id", "id")
    with op.batch_alter_table("gradings") as gradings:
        for column, table in (("look_back_id", "look_backs"), ("barred_id", "users")):
            gradings.add_column(sa.Column(column, sa.Integer()))
            gradings.create_foreign_key(f"fk_gradings_{column}", table, [column], ["id"])
    _add_index("gradings", "look_back_id", "waits", where="look_back_id IS NOT NULL")
