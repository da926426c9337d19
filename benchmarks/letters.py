"""Times a mailing of 500 letters, and the list of who is due: `python -m benchmarks.letters`.

The programme is simulated. Every patient in the mailing has a doctor, so it has 1,000 pages, with a logo.
One patient in twenty has a note.
"""

import argparse
import io
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pypdfium2
import sqlalchemy as sa
from PIL import Image

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records import letters, routine
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Study
from tests.service.clinic import Clinic
from tests.service.servers import Services
from tests.service.simulation import simulate

LETTERS = 500
NOTES = """
INSERT INTO recall_notes (created_at, patient_id, circumstance, day)
SELECT created_at, id, CASE id % 3 WHEN 0 THEN 'died' WHEN 1 THEN 'opted_out' ELSE 'did_not_attend' END,
    CURRENT_DATE
FROM patients WHERE id % 20 = 0
"""


def timed(label: str, work: Callable[[], Any]) -> Any:
    """The processor's time is this process's, so it leaves out PostgreSQL's."""
    clock, processor = time.perf_counter(), time.process_time()
    answer = work()
    print(
        f"  {label:40}{time.perf_counter() - clock:7.2f} s, {time.process_time() - processor:.2f} s of CPU",
        flush=True,
    )
    return answer


def fill(clinic: Clinic, studies: int) -> None:
    simulate(clinic.database, studies=studies)
    clinic.set(
        Patient, address="1 Mill Lane\nLeeds", doctor="The Mill Practice", doctor_address="2 High Street"
    )
    with clinic.database.write() as db:
        decided = db.execute(sa.select(Study.id, Study.visit_date).where(Study.outcome.is_not(None)))
        dates = [{"id": number, "due_on": routine.months_after(day, 12)} for number, day in decided if day]
        db.execute(sa.update(Study), dates)
        db.execute(sa.text(NOTES))
    with clinic.database.write() as db:
        passed = (
            sa.select(Study.id).filter_by(site_id=1, outcome="no_refer").where(Study.patient_id % 20 != 0)
        )
        letters.heed(db, *db.scalars(passed.where(letters.hold_on(sa.literal("")).is_(None)).limit(LETTERS)))
        if db.get_bind().dialect.name == "postgresql":
            db.execute(sa.text("ANALYZE"))  # as autovacuum soon would


def measure(clinic: Clinic) -> None:
    admin = clinic.user("admin", name="timed")
    Image.effect_mandelbrot((720, 240), (-2, -1, 1, 1), 50).save(logo := io.BytesIO(), "PNG")
    admin.api("POST", "letterhead/logo", data=logo.getvalue())
    timed("the list of unsent letters", lambda: admin.get("failsafe/letters"))
    mailing = timed("writing them", lambda: admin.post("mailings"))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pdf = timed("their PDF", lambda: admin.api("GET", f"mailings/{mailing['id']}.pdf").data)
    pages, peak = len(pypdfium2.PdfDocument(pdf)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"  {mailing['count']} letters, {pages} pages, {len(pdf) / 1e6:.1f} MB")
    print(f"  the process's peak memory went from {before // 1000} to {peak // 1000} MB")
    timed("marking them as sent", lambda: admin.post(f"mailings/{mailing['id']}", step="sent"))

    count = admin.get("due")["count"]
    timed(f"the page of {count:,} who are due", lambda: admin.page("/due"))
    timed("its CSV", lambda: admin.api("GET", "due.csv").data)
    timed("one patient's recall", lambda: admin.get("patients/1/recall"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200_000)
    parser.add_argument("--postgresql", action="store_true")
    asked = parser.parse_args()
    with ExitStack() as stack:
        urls = stack.enter_context(Services()).start().new_installation() if asked.postgresql else {}
        programme = Programme(Settings(data=Path(stack.enter_context(tempfile.TemporaryDirectory())), **urls))
        programme.prepare()
        clinic = Clinic(programme, None)
        fill(clinic, asked.studies)
        measure(clinic)


if __name__ == "__main__":
    main()
