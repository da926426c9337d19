"""Pin each decision's figures, and keep referrals and recalls as records."""

import json
from collections import defaultdict
from datetime import UTC, datetime, time
from importlib.resources import files
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# The model that was shipped until now. Its analyses must not need its bundle again.
SHIPPED = "effunet-spagen-1-2aa18271"
STUDIES_AT_ONCE = 1000

Row = dict[str, Any]


def upgrade() -> None:
    db = op.get_bind()
    old_steps = _rows(sa.select(_table("follow_ups")).order_by("id"))
    _change_tables()
    if db.scalar(sa.text("SELECT 1 FROM analyses WHERE model = :name LIMIT 1"), {"name": SHIPPED}):
        fitted = json.loads((files("rimscreen_migrations") / f"{SHIPPED}.json").read_bytes())
        db.execute(_table("model_versions").insert().values(created_at=_now(), name=SHIPPED, fitted=fitted))
    past, last = Past(), db.scalar(sa.text("SELECT max(id) FROM studies")) or 0
    for first in range(1, last + 1, STUDIES_AT_ONCE):
        past.pin_decisions(first, first + STUDIES_AT_ONCE - 1)
    _make_follow_ups(old_steps)
    op.drop_column("studies", "outcome_at")


def _change_tables() -> None:
    with op.batch_alter_table("decisions") as table:
        table.alter_column("grading_id", existing_type=sa.Integer(), nullable=True)
        table.alter_column("outcome", existing_type=sa.Text(), nullable=True)
        table.add_column(sa.Column("author_id", sa.Integer()))
        table.add_column(sa.Column("reasons", sa.JSON(), nullable=False, server_default="[]"))
        table.add_column(sa.Column("pins", sa.JSON(), nullable=False, server_default="[]"))
        table.create_foreign_key("fk_decisions_author_id", "users", ["author_id"], ["id"])
    op.drop_table("follow_ups")
    _add_table(
        "model_versions",
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("fitted", sa.JSON(), nullable=False),
    )
    _add_table(
        "follow_ups",
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("track", "reason", "priority", "state")),
        sa.Column("destination", sa.Text()),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("sent_on", sa.Date()),
        sa.Column("booked_for", sa.Date()),
        sa.Column("due_at", sa.DateTime()),
        sa.Column("ended_at", sa.DateTime()),
    )
    op.create_index("ix_follow_ups_study_id_id", "follow_ups", ["study_id", "id"])
    op.create_index("ix_follow_ups_state_track_priority", "follow_ups", ["state", "track", "priority"])
    current = sa.text("ended_at IS NULL")
    op.create_index(
        "ix_follow_ups_study_id",
        "follow_ups",
        ["study_id"],
        unique=True,
        sqlite_where=current,
        postgresql_where=current,
    )
    _add_table(
        "follow_up_steps",
        sa.Column("follow_up_id", sa.Integer(), sa.ForeignKey("follow_ups.id"), nullable=False, index=True),
        sa.Column("author_id", sa.Integer(), sa.ForeignKey("users.id")),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("note", sa.Text()),
    )


class Past:
    """Works out, from rounds and grades, what each decision rested on."""

    def __init__(self) -> None:
        names = (
            "studies",
            "decisions",
            "gradings",
            "grades",
            "rounds",
            "placements",
            "corrections",
            "analyses",
        )
        self.tables = {name: _table(name) for name in names}

    def pin_decisions(self, first: int, last: int) -> None:
        def of(name: str) -> list[Row]:
            table = self.tables[name]
            return _rows(
                sa.select(table)
                .where(table.c.get("study_id", table.c.id).between(first, last))
                .order_by("id")
            )

        self.gradings, self.grades, self.placements = (
            {row["id"]: row for row in of(name)} for name in ("gradings", "grades", "placements")
        )
        self.rounds = {(row["study_id"], row["number"]): row["placement_ids"] for row in of("rounds")}
        self.corrections = _by("photograph_id", of("corrections"))
        analyses, placed = self.tables["analyses"].c, self.tables["placements"].c
        theirs = sa.select(placed.photograph_id).where(placed.study_id.between(first, last))
        figures = sa.select(*analyses["id", "photograph_id", "risk", "suggestion", "quality"])
        self.analyses = _by(
            "photograph_id", _rows(figures.where(analyses.photograph_id.in_(theirs)).order_by("id"))
        )
        decisions = _by("study_id", of("decisions"))
        in_place = _by("study_id", [row for row in self.placements.values() if row["replaced_at"] is None])
        looked_back = {
            row["study_id"] for row in self.gradings.values() if row["waits"] and row["look_back_id"]
        }

        changed, added, restored = [], [], []
        for study in of("studies"):
            before: Row | None = None
            for decision in decisions[study["id"]]:
                before = self._pinned(decision, before)
                changed.append(before)
            here, standing = in_place[study["id"]], before and before["outcome"]
            whole = before and {p["photograph_id"] for p in before["pins"]} <= {
                p["photograph_id"] for p in here
            }
            if standing and not study["outcome"] and study["id"] in looked_back and whole:
                restored.append({"row": study["id"], "outcome": standing})  # a look-back had hidden it
            elif study["outcome"] != standing:
                added.append(self._unrecorded(study, here))
        db, table = op.get_bind(), self.tables["decisions"]
        for rows, statement in (
            (changed, table.update().where(table.c.id == sa.bindparam("row"))),
            (added, table.insert()),
            (
                restored,
                self.tables["studies"].update().where(self.tables["studies"].c.id == sa.bindparam("row")),
            ),
        ):
            if rows:
                db.execute(statement, rows)

    def _pinned(self, decision: Row, before: Row | None) -> Row:
        grading, grade = self.gradings[decision["grading_id"]], self.grades.get(decision["grade_id"])
        placed = [self.placements[one] for one in self.rounds[grading["study_id"], grading["round_number"]]]
        pinned = {
            "row": decision["id"],
            "outcome": decision["outcome"],
            "reasons": ["glaucoma"] if decision["outcome"] == "refer" else [],
            "grade_id": decision["grade_id"],
            "author_id": grade["grader_id"] if grade else None,
            "pins": self._pins(placed, (grade or grading)["analysis_ids"], decision["created_at"]),
        }
        if grade and grade["outcome"] != decision["outcome"]:  # an earlier referral stood
            referred = before if before and before["outcome"] == "refer" else {"grade_id": None, "pins": []}
            here = {one["photograph_id"] for one in placed}
            pins = [pin for pin in referred["pins"] if pin["photograph_id"] in here]
            pinned |= {"grade_id": referred["grade_id"], "pins": pins or pinned["pins"]}
        return pinned

    def _unrecorded(self, study: Row, placed: list[Row]) -> Row:
        """A move or a new round set or cleared its outcome, and left no decision."""
        outcome = study["outcome"]
        return {
            "created_at": study["outcome_at"] if outcome and study["outcome_at"] else _now(),
            "study_id": study["id"],
            "basis": "moved" if outcome else "lapsed",
            "outcome": outcome,
            "reasons": ["glaucoma"] if outcome == "refer" else [],
            "pins": self._pins(placed, None, _now()) if outcome else [],
        }

    def _pins(self, placed: list[Row], analysis_ids: list[int] | None, at: datetime) -> list[Row]:
        """The riskiest first."""
        ranked = []
        for placement in placed:
            photograph_id = placement["photograph_id"]
            seen = [
                one
                for one in self.analyses[photograph_id]
                if analysis_ids is None or one["id"] in analysis_ids
            ]
            by_grader = {
                one["grader_id"]: one
                for one in self.corrections[photograph_id]
                if one["study_id"] == placement["study_id"] and one["created_at"] <= at
            }
            kept = [one for one in by_grader.values() if one["turned"] or one["outlines"]]
            analysis, correction = seen[-1] if seen else {}, max(kept, key=lambda one: one["id"], default={})
            refers = (correction.get("suggestion") or analysis.get("suggestion")) == "refer"
            pin = {
                "photograph_id": photograph_id,
                "eye": placement["eye"],
                "analysis_id": analysis.get("id"),
                "correction_id": correction.get("id"),
            }
            ranked.append(((refers, analysis.get("risk") or -1, analysis.get("quality", -1)), pin))
        return [pin for _, pin in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


NEEDS = """
SELECT s.id, s.state, s.outcome, coalesce(s.outcome_at, s.created_at) AS since,
    EXISTS (SELECT 1 FROM studies o WHERE o.retake_of_id = s.id AND o.state = 'empty') AS retaken,
    (SELECT o.outcome FROM studies o WHERE o.patient_id = s.patient_id AND o.state <> 'empty'
        AND o.visit_date < s.visit_date ORDER BY o.visit_date DESC LIMIT 1) AS outcome_before,
    EXISTS (SELECT 1 FROM studies o WHERE o.patient_id = s.patient_id AND o.state <> 'empty'
        AND o.visit_date > s.visit_date) AS came_back,
    EXISTS (SELECT 1 FROM flags f WHERE f.study_id = s.id AND f.urgent AND (f.settled_at IS NOT NULL
        OR EXISTS (SELECT 1 FROM decisions d WHERE d.study_id = s.id AND d.created_at >= f.created_at)
        OR NOT EXISTS (SELECT 1 FROM gradings g WHERE g.study_id = s.id AND g.waits))) AS urgent,
    s.patient_id IN (SELECT id FROM patients WHERE erased_at IS NOT NULL) AS erased
FROM studies s WHERE s.outcome IN ('refer', 'ungradable') OR s.id IN :stepped ORDER BY s.id
"""


def _make_follow_ups(old_steps: list[Row]) -> None:
    """Who needed a referral or a recall was worked out from the outcomes, as here."""
    db, steps_of = op.get_bind(), _by("study_id", old_steps)
    follow_ups, steps = _table("follow_ups"), _table("follow_up_steps")
    stepped = sa.bindparam(
        "stepped", list(steps_of), expanding=True, literal_execute=True, type_=sa.Integer()
    )
    for study in _rows(sa.text(NEEDS).bindparams(stepped).columns(since=sa.DateTime())):
        runs = [
            list(run) for _, run in groupby(steps_of[study["id"]], lambda one: (one["track"], one["outcome"]))
        ]
        need = _need(study, runs[-1][-1] if runs else None)
        fits = (
            need
            and runs
            and (runs[-1][0]["track"], runs[-1][0]["outcome"])
            == (need[0], study["outcome"] or runs[-1][0]["outcome"])
        )
        own = runs.pop() if fits else []
        records = [
            (_ended(run, to_tell=run is runs[-1] and not (need and need[0] == "referral"), study=study), run)
            for run in runs
        ]
        if need:
            records.append((_current(study, need, own), own))
        for values, run in records:
            added = db.execute(
                follow_ups.insert().values(study_id=study["id"], **values).returning(follow_ups.c.id)
            )
            follow_up_id, kept = (
                added.scalar_one(),
                ("created_at", "author_id", "step", "day", "reason", "note"),
            )
            if run:
                db.execute(
                    steps.insert(),
                    [{"follow_up_id": follow_up_id} | {k: one[k] for k in kept} for one in run],
                )


def _need(study: Row, last_step: Row | None) -> tuple[str, str] | None:
    """Its track and reason."""
    if study["state"] not in ("analysing", "ready"):
        return None
    if study["outcome"] == "refer":
        return "referral", "glaucoma"
    # One that was referred as ungradable still is, though a new round has cleared its outcome.
    referred = last_step and last_step["track"] == "referral" and last_step["ended_at"] is None
    if study["outcome"] != "ungradable":
        return ("referral", "ungradable") if referred and study["outcome"] is None else None
    if referred or study["retaken"] or study["outcome_before"] == "ungradable":
        return "referral", "ungradable"
    return None if study["came_back"] else ("recall", "ungradable")


def _current(study: Row, need: tuple[str, str], run: list[Row]) -> Row:
    track, reason = need
    priority = "urgent" if track == "referral" and study["urgent"] else "routine"
    values = {"created_at": study["since"], "since": study["since"], "state": "open"}
    if run and run[-1]["ended_at"] is None:
        values["state"] = run[-1]["step"]
        if sent := _sending(run):
            day_end = datetime.combine(sent["day"], time.max)
            values |= {
                "sent_on": sent["day"],
                "due_at": sent["due_at"],
                "since": min(day_end, sent["created_at"]),
            }
        if run[-1]["step"] == "booked":
            values |= {
                "booked_for": run[-1]["day"],
                "due_at": run[-1]["due_at"],
                "since": run[-1]["created_at"],
            }
    return values | {"track": track, "reason": reason, "priority": priority}


def _ended(run: list[Row], to_tell: bool, study: Row) -> Row:
    sent, last = _sending(run), run[-1]
    to_tell = to_tell and last["step"] == "sent" and not study["erased"]
    return {
        "created_at": run[0]["created_at"],
        "track": last["track"],
        "reason": "glaucoma" if last["outcome"] == "refer" else "ungradable",
        "priority": "routine",
        "state": "to_tell" if to_tell else "replaced" if last["track"] == "recall" else "withdrawn",
        "since": last["ended_at"] or _now(),
        "sent_on": sent["day"] if sent else None,
        "ended_at": last["ended_at"] or _now(),
    }


def _sending(run: list[Row]) -> Row | None:
    """The step that sent it, unless it has been reopened since."""
    found = next((one for one in reversed(run) if one["step"] in ("sent", "reopened")), None)
    return found if found and found["step"] == "sent" else None


def _add_table(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *columns,
    )


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind(), resolve_fks=False)


def _rows(query: sa.Executable) -> list[Row]:
    return [dict(row) for row in op.get_bind().execute(query).mappings()]


def _by(column: str, rows: list[Row]) -> dict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[column]].append(row)
    return grouped


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
