"""Times the failsafe lists, the audit trail and a look-back: `python -m benchmarks.failsafe`.

The programme is simulated, on PostgreSQL. Every file came with a manifest's row. Half of the referrals
and recalls have never been followed up, and a twentieth of the studies have stopped before each reading.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import requests
import sqlalchemy as sa

from benchmarks.workstation import summary
from rimscreen.accounts.events import record
from rimscreen.core.database import now
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.follow_up.lists import LISTS
from rimscreen.records.tables.patients import Patient
from rimscreen.trail import chain, verification
from tests.service.clinic import Clinic, Person
from tests.service.grading import eyes
from tests.service.servers import Installation, Services
from tests.service.simulation import POOR_GRADER, simulate

CALLS = 20
SEALED = 20_000

ROWS = """
INSERT INTO manifest_rows (created_at, batch_id, site_id, manifest_id, number, file, base_name, folder_name,
    patient_identifier, visit_date, line_id, exact)
SELECT created_at, batch_id, site_id, id, id, file, file, '', patient_identifier, created_at::date,
    nullif(id, id / 500 * 500), true
FROM receipt_lines WHERE status <> 'skipped' AND (status <> 'refused' OR mod(id, 2) = 0);

UPDATE follow_ups SET
    state = CASE WHEN mod(id, 4) = 0 THEN 'closed' WHEN track = 'referral' THEN 'sent' ELSE 'booked' END,
    sent_on = CASE WHEN track = 'referral' THEN since::date END,
    booked_for = CASE WHEN track = 'recall' THEN since::date END,
    due_at = since + interval '30 days'
WHERE mod(id, 2) = 0;

UPDATE flags SET urgent = true WHERE mod(id, 2) = 0;

-- Events to search. They are not chained, so the trail is verified before they are added.
CREATE TEMPORARY TABLE past AS
SELECT row_number() OVER (ORDER BY at) + 1000000 AS id, at, kind, actor_id, study_id, site_id
FROM (
    SELECT created_at, unnest(ARRAY['file_received', 'photograph_analysed']), author_id, study_id
        FROM placements
    UNION ALL SELECT created_at, unnest(ARRAY['review_started', 'review_viewed', 'grade_given']),
        grader_id, study_id FROM grades
    UNION ALL SELECT created_at, unnest(ARRAY['round_started', 'outcome_set']), NULL, study_id FROM decisions
) AS deeds (at, kind, actor_id, study_id) JOIN studies ON studies.id = study_id;
SET LOCAL session_replication_role = replica;
INSERT INTO events (id, created_at, kind, actor, actor_id, study_id, details)
SELECT id, at, kind, CASE WHEN actor_id IS NULL THEN 'worker' ELSE 'user' END, actor_id, study_id, '{}'
FROM past;
INSERT INTO mentions (created_at, event_id, site_id, subject)
SELECT at, id, site_id, 'study ' || study_id FROM past
"""


def report_rate(label: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"  {label:44}{SEALED / (time.perf_counter() - start):,.0f} events a second", flush=True)


def fill(clinic: Clinic, studies: int) -> None:
    simulate(clinic.database, studies=studies, stuck=0.05)
    with clinic.database.write() as db:
        for number in range(SEALED):
            record(db, "worker", "photograph_analysed", 1 + number % studies, photograph_id=number, model="m")
    report_rate("sealing", lambda: chain.seal(clinic.programme))
    report_rate("verifying", lambda: list(verification.faults(clinic.programme)))
    with clinic.database.write() as db:
        db.connection().exec_driver_sql(ROWS)
        print(
            f"  {studies:,} studies, {db.scalar(sa.text('SELECT count(*) FROM events')):,} events", flush=True
        )
    with clinic.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(sa.text("VACUUM ANALYZE"))  # as autovacuum soon would


def measure(clinic: Clinic, url: str) -> None:
    admin, manager, grader = clinic.user("admin"), clinic.user("manager", "hills"), clinic.user("grader")
    session = requests.Session()

    def call(person: Person, path: str, body: object = None) -> tuple[float, Any]:
        headers = {"Authorization": f"Bearer {person.token}"}
        cookies = {"rimscreen": person.browser.get_cookie("rimscreen").value}
        start = time.perf_counter()
        answer = session.request(
            "GET" if body is None else "POST", url + path, headers=headers, cookies=cookies, json=body
        )
        answer.raise_for_status()
        return 1000 * (time.perf_counter() - start), answer

    def repeat(label: str, person: Person, path: str, body: object = None, calls: int = CALLS) -> None:
        call(person, path, body)
        print(f"  {label:44}{summary([call(person, path, body)[0] for _ in range(calls)])}", flush=True)

    def grade(label: str) -> None:
        times = []
        for _ in range(2 * CALLS):
            milliseconds, answer = call(grader, "/api/v1/reviews/next", {})
            call(grader, f"/api/v1/reviews/{answer.json()['id']}/grade", {"eyes": eyes()})
            times.append(milliseconds)
        print(f"  {label:44}{summary(times)}", flush=True)

    counts = {one["name"]: one["count"] for one in admin.get("failsafe")["lists"]}
    for name in LISTS:
        repeat(f"page {name}, of {counts[name]:,} rows", admin, f"/failsafe/{name}")
    repeat("page of all the lists' counts", admin, "/failsafe")
    repeat("the same, at one site", manager, "/failsafe")

    with clinic.database.read() as db:
        patient = db.scalars(sa.select(Patient).where(Patient.identifier.startswith("HI")).limit(1)).one()
    long_ago = str(now().date() - timedelta(days=200))
    for label, search in {
        "latest": {},
        "patient's id": {"patient": patient.identifier},
        "patient's name": {"patient": patient.name},
        "user": {"user": POOR_GRADER},
        "date": {"first_date": long_ago, "last_date": long_ago},
        "user, kind and date": {"user": POOR_GRADER, "kind": "grade_given", "last_date": long_ago},
    }.items():
        repeat(f"audit by {label}", admin, "/api/v1/audit/search", search)
        repeat("the same, at one site", manager, "/api/v1/audit/search", search)

    grade("next review")
    scope = {"grader": POOR_GRADER}
    repeat("look-back's preview", admin, "/api/v1/look-backs/preview", scope, calls=5)
    milliseconds, answer = call(admin, "/api/v1/look-backs", scope)
    print(f"  starting a look-back of {answer.json()['studies']:,} studies: {milliseconds:.0f} ms")
    repeat("its page", admin, f"/look-backs/{answer.json()['id']}")
    grade("next review, during the look-back")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200_000)
    studies = parser.parse_args().studies
    with Services() as services, tempfile.TemporaryDirectory() as folder:
        settings = {"data": Path(folder) / "data"} | services.start().new_installation()
        programme = Programme(Settings(**settings))
        programme.prepare()
        clinic = Clinic(programme, None)
        fill(clinic, studies)
        with Installation(settings, Path(folder)) as installation:
            installation.serve("web", "--processes", 1)
            measure(clinic, installation.url)


if __name__ == "__main__":
    main()
