"""Times the graders' API calls on a long queue: `python -m benchmarks.review_queue --studies 200000`.

A tenth of the studies wait, with photographs, and the rest are closed, with a grade. Only those at
the front of the queue have analyses.
"""

import argparse
import time
from collections import defaultdict
from datetime import timedelta
from typing import Any

import requests
import sqlalchemy as sa

from benchmarks.workstation import stacks, summary
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Grade, Grading, Review, SeenScore
from rimscreen.records.tables.studies import Photograph, Placement, Study
from tests.service.clinic import Clinic, Person
from tests.service.grading import Team, add_study, eyes
from tests.service.servers import Installation

CALLS = 60


def fill(clinic: Clinic, team: Team, admin: Person, studies: int) -> None:
    """Copies of a first study's rows. The admin has seen every score, which is the queue's worst case."""
    for _ in range(CALLS):
        add_study(clinic, "high")
    ids = range(1000, 1000 + studies)
    waiting, closed = ids[: studies // 10], ids[studies // 10 :]

    def copies(table: Any, which: range, changes: Any) -> list[dict[str, Any]]:
        first = dict(db.execute(sa.select(table.__table__).limit(1)).one()._mapping)
        return [first | {"id": one} | changes(one) for one in which]

    def grading(one: int) -> dict[str, Any]:
        state = {} if one in waiting else {"stage": "closed", "waits": False}
        return {"study_id": one, "turn_at": now() + timedelta(seconds=one)} | state

    photographs = range(2 * waiting.start, 2 * waiting.stop)
    work = {"grader_id": team.first.user.id, "stage": "primary", "assisted": False}
    with clinic.database.write() as db:
        for table, rows in [
            (Study, copies(Study, ids, lambda _: {})),
            (Grading, copies(Grading, ids, grading)),
            (Photograph, copies(Photograph, photographs, lambda one: {"sha256": str(one)})),
            (
                Placement,
                copies(Placement, photographs, lambda one: {"photograph_id": one, "study_id": one // 2}),
            ),
        ]:
            db.execute(sa.insert(table), rows)
        done = [work | {"grading_id": one, "study_id": one} for one in closed]
        ended = {"state": "graded", "ended_at": now() - timedelta(days=1), "model_first": False}
        db.execute(sa.insert(Review), [row | ended for row in done])
        db.execute(sa.insert(Grade), [row | {"outcome": "no_refer", "analysis_ids": []} for row in done])
        seen = db.scalars(sa.select(Photograph.id))
        db.execute(sa.insert(SeenScore), [{"user_id": admin.user.id, "photograph_id": one} for one in seen])
        if db.get_bind().dialect.name == "postgresql":  # as autovacuum soon would
            db.execute(sa.text("ANALYZE"))


def measure(clinic: Clinic, installation: Installation, studies: int) -> None:
    team, admin = Team(clinic), clinic.user("admin")
    fill(clinic, team, admin, studies)
    installation.serve("web", "--processes", 1)
    session, times = requests.Session(), defaultdict(list)

    def call(label: str, person: Person, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {person.token}"}
        start = time.perf_counter()
        answer = session.request(method, f"{installation.url}/api/v1/{path}", headers=headers, json=body)
        times[label].append(1000 * (time.perf_counter() - start))
        answer.raise_for_status()
        return answer.json() if answer.content else None

    for _ in range(CALLS):
        path = f"reviews/{call('next review', team.first, 'POST', 'reviews/next')['id']}"
        call("read it", team.first, "GET", path)
        call("impression", team.first, "POST", f"{path}/impression", {"eyes": eyes()})
        call("grade", team.first, "POST", f"{path}/grade", {"eyes": eyes()})
        call("workload", team.first, "GET", "reviews/workload")
        assert not call("next, for a senior kept back", team.senior, "POST", "reviews/next")
        assert not call("next, for one who saw every score", admin, "POST", "reviews/next")
        call("stranded studies", admin, "GET", "failsafe/stranded")
    for label, milliseconds in times.items():
        print(f"  {label:36}{summary(milliseconds)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200_000)
    studies = parser.parse_args().studies
    with stacks() as each:
        for stack, clinic, installation in each:
            print(stack)
            measure(clinic, installation, studies)


if __name__ == "__main__":
    main()
