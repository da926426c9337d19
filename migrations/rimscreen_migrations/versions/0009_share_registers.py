"""Let sites share a register of patients, and keep DICOM's ids.

Each site gets a register of its own, and nobody is merged. Likely twins are listed for a manager.
"""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import combinations, groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ROWS_AT_ONCE = 20_000
STATED = ("batches", "receipt_lines", "manifest_rows")


def upgrade() -> None:
    _add_registers()
    _add_keys()
    _add_dicom_ids()
    with op.batch_alter_table("studies") as studies:
        studies.drop_constraint("uq_studies_patient_id_visit_date", type_="unique")
        studies.create_unique_constraint(
            "uq_studies_patient_id_visit_date_site_id", ["patient_id", "visit_date", "site_id"]
        )
    _add_twins()


def _add_registers() -> None:
    registers = op.create_table(
        "registers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_registers")),
    )
    op.add_column("sites", sa.Column("register_id", sa.Integer()))
    db = op.get_bind()
    table = sa.table("sites", sa.column("id"), sa.column("created_at", sa.DateTime), sa.column("register_id"))
    for site_id, created_at in db.execute(sa.select(table.c.id, table.c.created_at).order_by("id")).all():
        register_id = db.scalar(registers.insert().values(created_at=created_at).returning(registers.c.id))
        db.execute(table.update().where(table.c.id == site_id).values(register_id=register_id))
    with op.batch_alter_table("sites") as sites:
        sites.alter_column("register_id", existing_type=sa.Integer(), nullable=False)
        sites.create_foreign_key("fk_sites_register_id", "registers", ["register_id"], ["id"])


def _add_keys() -> None:
    for name in ("key", "name_components", "sex"):
        op.add_column("patients", sa.Column(name, sa.Text()))
    _fill_keys("patients", "identifier", "key")
    with op.batch_alter_table("patients") as patients:
        patients.drop_constraint("uq_patients_site_id_identifier_issuer", type_="unique")
        patients.alter_column("key", existing_type=sa.Text(), nullable=False)
    op.create_index("ix_patients_key", "patients", ["key"])
    for table in STATED:
        if table != "batches":
            op.drop_index(f"ix_{table}_patient_identifier", table)
        op.add_column(table, sa.Column("patient_key", sa.Text()))
        _fill_keys(table, "patient_identifier", "patient_key")
        op.create_index(f"ix_{table}_patient_key", table, ["patient_key"])


def _fill_keys(name: str, identifier: str, key: str) -> None:
    """The database does it for plain ids, and we put right the few that it cannot."""
    db, table = op.get_bind(), sa.table(name, sa.column("id"), sa.column(identifier), sa.column(key))
    stated = table.c[identifier].is_not(None)
    db.execute(
        table.update()
        .where(stated)
        .values({key: sa.func.lower(sa.func.replace(table.c[identifier], " ", ""))})
    )
    mend = table.update().where(table.c.id == sa.bindparam("row")).values({key: sa.bindparam("right")})
    last = 0
    while rows := db.execute(
        sa.select(table).where(stated, table.c.id > last).order_by(table.c.id).limit(ROWS_AT_ONCE)
    ).all():
        if wrong := [{"row": row, "right": _key(text)} for row, text, made in rows if _key(text) != made]:
            db.execute(mend, wrong)
        last = rows[-1].id


def _key(identifier: str) -> str:
    plain = unicodedata.normalize("NFKC", identifier).casefold()
    return "".join(c for c in plain if not c.isspace() and unicodedata.category(c) != "Cf")[:255]


def _add_dicom_ids() -> None:
    """Their values are in the object store, so a sweep reads them."""
    for name in ("series_instance_uid", "study_instance_uid", "accession_number"):
        op.add_column("photographs", sa.Column(name, sa.Text()))
    op.add_column(
        "photographs", sa.Column("tags_unread", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE photographs SET tags_unread = TRUE WHERE sop_instance_uid IS NOT NULL AND NOT erased")
    _partial_index("photographs", "tags_unread", "tags_unread")


def _add_twins() -> None:
    twins = op.create_table(
        "twins",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("patient_id", sa.Integer(), nullable=False),
        sa.Column("other_id", sa.Integer(), nullable=False),
        sa.Column("parted_at", sa.DateTime()),
        sa.Column("merge_by_id", sa.Integer()),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name=op.f("fk_twins_patient_id")),
        sa.ForeignKeyConstraint(["other_id"], ["patients.id"], name=op.f("fk_twins_other_id")),
        sa.ForeignKeyConstraint(["merge_by_id"], ["users.id"], name=op.f("fk_twins_merge_by_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_twins")),
        sa.UniqueConstraint("patient_id", "other_id", name=op.f("uq_twins_patient_id_other_id")),
    )
    op.create_index("ix_twins_other_id", "twins", ["other_id"])
    _partial_index("twins", "merge_by_id", "merge_by_id IS NOT NULL")
    at = datetime.now(UTC).replace(tzinfo=None)
    pairs = sorted(set(_likely_twins()))
    op.bulk_insert(
        twins, [{"created_at": at, "patient_id": later, "other_id": first} for first, later in pairs]
    )


def _likely_twins() -> Iterator[tuple[int, int]]:
    """The same key at one site; or at two, with a name or birth date in common and neither different."""
    db = op.get_bind()
    merged: dict[int, int] = dict(
        db.execute(sa.text("SELECT id, merged_into_id FROM patients WHERE merged_into_id > 0")).all()
    )

    def surviving(patient_id: int) -> int:
        while patient_id in merged:
            patient_id = merged[patient_id]
        return patient_id

    sharing = sa.text(
        "SELECT id, key, site_id, folded_name, birth_date FROM patients WHERE erased_at IS NULL"
        " AND key IN (SELECT key FROM patients GROUP BY key HAVING count(*) > 1) ORDER BY key"
    )
    for _, records in groupby(db.execute(sharing), lambda record: record.key):
        for one, other in combinations(records, 2):
            if one.site_id == other.site_id or _same_details(one, other):
                first, later = sorted((surviving(one.id), surviving(other.id)))
                if first != later:
                    yield first, later


def _same_details(one: Any, other: Any) -> bool:
    agree = [one.birth_date == other.birth_date] if one.birth_date and other.birth_date else []
    if all(agree) and one.folded_name and other.folded_name:
        words, others = (set(re.findall(r"\w+", record.folded_name)) for record in (one, other))
        agree.append(words <= others or others <= words)  # one may have a title, or a second script
    return bool(agree) and all(agree)


def _partial_index(table: str, column: str, where: str) -> None:
    only = sa.text(where)
    op.create_index(f"ix_{table}_{column}", table, [column], sqlite_where=only, postgresql_where=only)
