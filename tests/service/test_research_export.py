"""The research export: what it leaves out, and that its job survives."""

from collections import Counter
from datetime import timedelta

import pytest

from rimscreen.audit.tables import Event
from rimscreen.core import jobs
from rimscreen.core.database import now
from rimscreen.core.problems import Unavailable
from rimscreen.records.tables.studies import Placement, Study
from rimscreen.reports import exports, research
from rimscreen.reports.tables import Export, ExportJob
from tests.service.clinic import embedded
from tests.service.grading import grade, set_rules
from tests.service.photographs import dicom
from tests.service.reporting import rows_in
from tests.service.servers import eventually
from tests.service.simulation import SITES, simulate


def exported(person, export):
    header, *rows = rows_in(person.api("GET", f"exports/{export['id']}.csv"))
    return [dict(zip(header, row, strict=True)) for row in rows]


def stored(clinic):
    return sorted(clinic.programme.objects.keys("exports"))


def claim(clinic):
    with clinic.database.write() as db:
        (lease,) = jobs.claim(db, ExportJob, 1)
    return lease


def photographs_finished(clinic):
    finished = {study.id for study in clinic.rows(Study) if study.outcome}
    return sum(placement.study_id in finished for placement in clinic.rows(Placement))


@pytest.fixture
def in_small_parts(clinic, monkeypatch):
    """Each turn with a worker writes one part of about four."""
    simulate(clinic.database, studies=40)
    monkeypatch.setattr(research, "STUDIES_PER_PART", 10)
    monkeypatch.setattr(jobs, "SECONDS_PER_TURN", 0)


def test_it_has_the_measurements_and_outcome_but_nothing_that_names_anyone(clinic, admin):
    set_rules(clinic, name="single")
    tags = {
        "PatientName": "Quill",
        "PatientID": "Quill7",
        "PatientBirthDate": "19210607",
        "Manufacturer": "Quill",
    }
    admin.upload({f"Quill{eye}.dcm": dicom(eye, **tags) for eye in "RL"})
    clinic.analyse()
    manager = clinic.user("manager")
    assert manager.api("POST", "exports", json={}).status_code == 409
    grade(clinic.user("grader", name="quill"), {"grade": "refer", "findings": ["large_cup"]}, note="Quill")

    export = manager.post("exports")
    left, right = exported(manager, export)
    assessment = manager.get("studies/1")["eyes"]["R"][0]["assessment"]
    assert float(right["cdr_090"]) == round(assessment["profile"]["cdr"][6], 2)
    assert float(right["risk"]) == pytest.approx(assessment["risk"], rel=0.01)
    assert [right[key] for key in ("outcome", "grade", "findings", "year")] == [
        "refer",
        "refer",
        "large_cup",
        "2024",
    ]
    assert (left["eye"], left["grade"], left["age"]) == ("L", "no_refer", "")  # nobody else is of her age
    text = manager.api("GET", f"exports/{export['id']}.csv").text.lower()
    assert not any(word in text for word in ("quill", "main", "1921", "03-01", ".dcm"))
    assert len(clinic.rows(Event, kind="export_started")) == 1 and clinic.rows(
        Event, kind="export_downloaded"
    )
    assert admin.api("GET", f"exports/{export['id']}.csv").status_code == 404
    assert not any("plans" in key for key in stored(clinic))


@embedded
def test_neither_order_nor_numbers_link_its_rows_to_anything(clinic, admin):
    simulate(clinic.database, studies=600)
    one, other = (exported(admin, admin.post("exports")) for _ in range(2))
    assert len(one) == photographs_finished(clinic)
    assert sorted(row["risk"] for row in one) == sorted(row["risk"] for row in other)
    assert sum(a["risk"] == b["risk"] for a, b in zip(one, other, strict=True)) < len(one) / 5
    assert "simulated-2" in {row["model"] for row in one[:100]}  # the later visits are not last
    assert {row["site"] for row in one} == {str(number + 1) for number in range(len(SITES))}
    assert "2" in {row["visit"] for row in one}
    alike = Counter(
        group[1:] for group in {(r["patient"], r["site"], r["year"], r["age"]) for r in one if r["age"]}
    )
    assert min(alike.values()) >= 5
    north = clinic.user("manager", "north")
    assert north.post("exports")["studies"] == sum(north.get("reports/programme")["outcomes"].values())


def test_a_long_export_survives_a_killed_worker_and_an_outage(clinic, admin, in_small_parts, monkeypatch):
    export, programme = admin.post("exports"), clinic.programme
    assert admin.api("GET", f"exports/{export['id']}.csv").status_code == 409
    assert admin.api("POST", "exports", json={}).status_code == 409
    exports.work(programme)

    def store_is_out(*_):
        raise Unavailable("The store is out.")

    with monkeypatch.context() as patch:
        patch.setattr(programme.objects, "put", store_is_out)
        for _ in range(5):
            exports.work(programme)
            clinic.set(ExportJob, not_before=None)
    killed = claim(clinic)
    exports.work(programme)
    assert admin.get(f"exports/{export['id']}")["parts_done"] == 1  # while the lease holds
    clinic.set(ExportJob, leased_until=now() - timedelta(seconds=1))
    exports.sweep(programme)
    exports.work(programme)
    exports._write(programme, killed)  # it was only frozen, and comes back
    assert admin.get(f"exports/{export['id']}")["parts_done"] == 2
    for _ in range(2):
        exports.work(programme)
    rows = exported(admin, export)
    assert (
        len({(row["patient"], row["visit"], row["eye"]) for row in rows})
        == len(rows)
        == photographs_finished(clinic)
    )


@embedded
def test_an_export_that_always_crashes_is_given_up(clinic, admin, in_small_parts, monkeypatch):
    export = admin.post("exports")
    monkeypatch.setattr(research, "part_of", lambda *_: 1 / 0)
    for _ in range(jobs.MAX_ATTEMPTS_ALONE + 1):
        exports.work(clinic.programme)
    assert admin.get(f"exports/{export['id']}")["state"] == "failed"
    assert "Failed" in admin.page("/reports/export")


def test_an_export_expires_and_leaves_the_store(clinic, admin):
    simulate(clinic.database, studies=20)
    export = admin.post("exports")
    exports.sweep(clinic.programme)
    assert stored(clinic)
    clinic.set(Export, expires_at=now() - timedelta(minutes=5))
    exports.sweep(clinic.programme)
    assert (stored(clinic), admin.get("exports")["exports"]) == ([], [])
    assert admin.api("GET", f"exports/{export['id']}.csv").status_code == 404


def test_real_workers_take_up_an_export_whose_worker_died(clinic, admin, installation, in_small_parts):
    export = admin.post("exports")
    exports.work(clinic.programme)
    claim(clinic)
    clinic.set(ExportJob, leased_until=now() + timedelta(seconds=8))
    installation.serve()
    eventually(lambda: admin.get(f"exports/{export['id']}")["state"] == "done")
    assert len(exported(admin, export)) == photographs_finished(clinic)
