"""What becomes of the first release's patients. See `test_released.py` for the data."""

import pytest
import sqlalchemy as sa

from rimscreen.accounts.tables import Site
from rimscreen.core import schema
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.intake import tags
from rimscreen.records.tables.patients import Patient, Twins, key_of
from rimscreen.records.tables.studies import Photograph
from tests.service.clinic import Clinic
from tests.service.photographs import fundus
from tests.service.test_released import load_dump, unpack


@pytest.fixture
def programme(settings):
    programme = Programme(Settings(**settings))
    yield programme
    programme.database.engine.dispose()


def test_the_upgrade_merges_nobody_lists_twins_and_reads_stored_tags(programme, settings, tmp_path):
    if url := settings.get("database_url"):
        load_dump(unpack("postgresql", tmp_path / "dump"), programme, url)
    else:
        unpack("folder", settings["data"])
    schema.migrate(programme.database)
    clinic = Clinic(programme, None)
    admin = clinic.user("admin", name="new-admin")

    assert len({site.register_id for site in clinic.rows(Site)}) == len(clinic.rows(Site)) > 1
    listed = {
        tuple(one["identifier"] for one in pair["patients"]): pair for pair in admin.get("twins")["twins"]
    }
    assert sorted(listed) == [("J2C", "j2c"), ("T1", "T1"), ("T3", "T3")]
    batch_id = admin.upload({"a.jpg": fundus()}, patient_id="J2C", visit_date="2025-01-01")
    assert admin.receipt(batch_id)["a.jpg"]["status"] == "held"

    across = listed["T3", "T3"]
    admin.post(f"twins/{across['id']}/merge", keep=(kept := across["patients"][0]["id"]))
    admin.upload({"b.jpg": fundus(number=1)}, site="north", patient_id="T3", visit_date="2025-01-01")
    assert admin.get(f"patients/{kept}")["studies"][-1]["site"] == "north"

    assert clinic.rows(Photograph, tags_unread=True)
    while clinic.rows(Photograph, tags_unread=True):
        tags.sweep(programme)
    assert [one.name_components for one in clinic.rows(Patient, issuer="HOSPITAL", key="t1")] == [
        "Patient^T1"
    ]


def test_twins_are_found_by_id_at_one_site_and_by_details_too_across_two(programme):
    patients = [
        (1, "Ж 1", "", None),
        (1, "ж1", "someone else", None),
        (1, "2", "ann lee", "1950-01-02"),
        (2, "2", "lee ann", None),
        (1, "3", "ann lee", "1950-01-02"),
        (2, "3", "ann lee", "1951-01-02"),
        (1, "4", "", None),
        (2, "4", "bo kim", None),
    ]
    with schema.changing(programme.database) as connection:
        schema.upgrade(connection, "0007")
        connection.exec_driver_sql(
            "INSERT INTO sites (created_at, name) VALUES ('2024-01-01 00:00:00', 'north')"
        )
        insert = sa.text(
            "INSERT INTO patients (created_at, site_id, issuer, identifier, folded_name, birth_date)"
            " VALUES ('2024-01-01 00:00:00', :site, '', :id, :name, :born)"
        )
        connection.execute(
            insert, [dict(zip(("site", "id", "name", "born"), one, strict=True)) for one in patients]
        )
    schema.migrate(programme.database)
    programme.objects.prepare()
    clinic = Clinic(programme, None)

    assert [one.key for one in clinic.rows(Patient)] == [key_of(one[1]) for one in patients]
    assert [(one.patient_id, one.other_id) for one in clinic.rows(Twins)] == [(2, 1), (4, 3)]
    assert [len(clinic.user(role).get("twins")["twins"]) for role in ("manager", "admin")] == [1, 2]
