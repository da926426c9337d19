"""Write letters, and recall everyone."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

STILL_NEWS = timedelta(days=14)


def upgrade() -> None:
    _create("recall_intervals", _needed("months", sa.Integer()))
    _create(
        "recall_notes",
        _refers("patient_id", "patients"),
        _refers("author_id", "users", nullable=True),
        _needed("circumstance", sa.Text()),
        _needed("day", sa.Date()),
        sa.Column("until", sa.Date()),
        sa.Column("note", sa.Text()),
        _refers("follow_up_id", "follow_ups", nullable=True),
        sa.Column("undone_at", sa.DateTime()),
    )
    texts = (_needed(name, sa.Text()) for name in ("name", "contact", "language"))
    _create("letterheads", *texts, sa.Column("logo", sa.LargeBinary()))
    _create("wordings", *(_needed(name, sa.Text()) for name in ("language", "passage", "text")))
    _create("mailings", _refers("site_id", "sites"), _refers("author_id", "users"))
    _create(
        "letters",
        _refers("study_id", "studies"),
        _refers("decision_id", "decisions"),
        _needed("kind", sa.Text()),
        sa.Column("visit_date", sa.Date()),
        sa.Column("review_months", sa.Integer()),
        _needed("urgent", sa.Boolean()),
        _needed("state", sa.Text()),
        _refers("patient_id", "patients", nullable=True),
        _refers("mailing_id", "mailings", nullable=True),
        sa.Column("content", sa.JSON(none_as_null=True)),
        sa.Column("sent_at", sa.DateTime()),
        _refers("sender_id", "users", nullable=True),
    )
    op.add_column("grades", sa.Column("review_months", sa.Integer()))
    op.add_column("decisions", sa.Column("review_months", sa.Integer()))
    op.add_column("studies", sa.Column("due_on", sa.Date()))

    _set_due_dates()
    _note_closures()
    _owe_letters()
    op.create_index("ix_recall_notes_patient_id", "recall_notes", ["patient_id"])
    op.create_index("ix_letters_study_id", "letters", ["study_id"])
    op.create_index("ix_letters_state", "letters", ["state"])
    op.create_index("ix_studies_due_on_id", "studies", ["due_on", "id"])
    mailed = sa.text("mailing_id IS NOT NULL")
    op.create_index(
        "ix_letters_mailing_id", "letters", ["mailing_id"], sqlite_where=mailed, postgresql_where=mailed
    )


def _needed(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _refers(name: str, table: str, nullable: bool = False) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), sa.ForeignKey(f"{table}.id"), nullable=nullable)


def _create(name: str, *columns: sa.Column[Any]) -> None:
    key = sa.Column("id", sa.Integer(), primary_key=True)
    op.create_table(name, key, _needed("created_at", sa.DateTime()), *columns)


def _months_after(day: str, months: int) -> str:
    if op.get_bind().dialect.name == "postgresql":
        return f"CAST({day} + INTERVAL '{months} months' AS DATE)"
    month_end = f"date({day}, 'start of month', '+{months + 1} months', '-1 day')"
    return f"min(date({day}, '+{months} months'), {month_end})"


def _set_due_dates() -> None:
    """Two years after a pass or the eye clinic, and one after any other result."""
    visit = "coalesce(visit_date, created_at)"
    attended = (
        "SELECT attended_on FROM follow_ups"
        " WHERE study_id = studies.id AND ended_at IS NULL AND state = 'attended'"
    )
    referred = "SELECT study_id FROM follow_ups WHERE ended_at IS NULL AND track = 'referral'"
    op.execute(
        f"UPDATE studies SET due_on = CASE WHEN outcome = 'no_refer' AND id NOT IN ({referred})"
        f" THEN {_months_after(visit, 24)}"
        f" ELSE coalesce({_months_after(f'({attended})', 24)}, {_months_after(visit, 12)}) END"
        " WHERE outcome IS NOT NULL"
    )


def _note_closures() -> None:
    """Someone whose referral or recall was closed because they had died must not be invited."""
    op.execute(
        "INSERT INTO recall_notes (created_at, patient_id, author_id, circumstance, day, follow_up_id)"
        " SELECT step.created_at, patient_id, step.author_id, step.reason, step.day, follow_ups.id"
        " FROM follow_up_steps AS step JOIN follow_ups ON follow_ups.id = step.follow_up_id"
        " JOIN studies ON studies.id = follow_ups.study_id JOIN patients ON patients.id = patient_id"
        " WHERE step.step = 'closed' AND step.reason IN ('died', 'moved_away', 'under_care')"
        " AND erased_at IS NULL AND NOT EXISTS (SELECT 1 FROM follow_up_steps AS later"
        " WHERE later.follow_up_id = step.follow_up_id AND later.id > step.id AND later.step = 'reopened')"
        " ORDER BY step.id"
    )


def _owe_letters() -> None:
    """Only a recent result, or one that nobody has acted on. The rest were told in some other way."""
    now = datetime.now(UTC).replace(tzinfo=None)
    insert = sa.text(
        "INSERT INTO letters (created_at, study_id, decision_id, kind, visit_date, urgent, state, patient_id)"
        " SELECT :now, studies.id, decisions.id,"
        " CASE WHEN track = 'referral' THEN 'refer_' || follow_ups.reason"
        " WHEN studies.outcome = 'refer' THEN 'refer_glaucoma' ELSE studies.outcome END,"
        " visit_date, coalesce(track = 'referral' AND priority = 'urgent', false),"
        " CASE WHEN follow_ups.state = 'open' OR decisions.created_at > :recent"
        " THEN 'owed' ELSE 'earlier' END, patient_id"
        " FROM studies JOIN decisions"
        " ON decisions.id = (SELECT max(id) FROM decisions WHERE study_id = studies.id)"
        " LEFT JOIN follow_ups ON follow_ups.study_id = studies.id AND ended_at IS NULL"
        " WHERE studies.outcome IS NOT NULL AND patient_id IS NOT NULL AND studies.state != 'erased'"
        " ORDER BY studies.id"
    )
    moments = {"now": now, "recent": now - STILL_NEWS}
    op.execute(insert.bindparams(*(sa.bindparam(name, at, sa.DateTime()) for name, at in moments.items())))
    op.execute("UPDATE letters SET patient_id = NULL WHERE state = 'owed'")
