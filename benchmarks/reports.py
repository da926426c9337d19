"""Times reports and the research export on a simulated programme: `python -m benchmarks.reports`.

It starts its own servers as the tests do, so run `bin/test` once first.
"""

import argparse
import statistics
import time
from datetime import timedelta

import requests

from benchmarks.workstation import stacks
from rimscreen.core.database import now
from tests.service.clinic import Clinic
from tests.service.photographs import dicom
from tests.service.servers import Installation
from tests.service.simulation import simulate

CALLS = 3


def measure(clinic: Clinic, installation: Installation, studies: int) -> None:
    simulate(clinic.database, studies=studies)
    admin, session = clinic.user("admin"), requests.Session()
    session.headers["Authorization"] = f"Bearer {admin.token}"
    session.cookies["rimscreen"] = admin.browser.get_cookie("rimscreen").value
    batch_id = admin.upload({f"{eye}.dcm": dicom(eye, PatientName="王小明") for eye in "RL"})
    clinic.analyse()
    installation.serve()

    def timed(path: str) -> str:
        seconds = []
        for _ in range(CALLS):
            start = time.perf_counter()
            session.get(installation.url + path).raise_for_status()
            seconds.append(time.perf_counter() - start)
        return f"{statistics.median(seconds):.2f} ({max(seconds):.2f})"

    quarter = f"first_date={now().date() - timedelta(days=91)}"
    print("  Seconds, as median (most): page, JSON, CSV, PDF, the page for a quarter, for one camera")
    for kind in ("programme", "graders", "model"):
        page, call = f"/reports/{kind}", f"/api/v1/reports/{kind}"
        paths = (page, call, f"{call}.csv", f"{call}.pdf", f"{page}?{quarter}", f"{page}?camera=Kestrel 45")
        print(f"  {kind:12}", *map(timed, paths), sep="   ", flush=True)
    study_id = admin.receipt(batch_id)["R.dcm"]["photograph"]["study_id"]
    print(f"  a study's PDF   {timed(f'/studies/{study_id}/report.pdf')}")

    start = time.perf_counter()
    export = f"{installation.url}/api/v1/exports/{admin.post('exports')['id']}"
    while session.get(export).json()["state"] in ("waiting", "running"):
        time.sleep(0.5)
    written = time.perf_counter()
    file = session.get(f"{export}.csv", stream=True)
    file.raise_for_status()
    size = sum(map(len, file.iter_content(1 << 20)))
    took = f"written in {written - start:.1f} s, downloaded in {time.perf_counter() - written:.1f} s"
    print(f"  the research export, {size / 1e6:.0f} MB: {took}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200_000)
    parser.add_argument("--stack", choices=["scale", "embedded"], default="scale")
    options = parser.parse_args()
    with stacks() as each:
        for stack, clinic, installation in each:
            if stack == options.stack:
                measure(clinic, installation, options.studies)


if __name__ == "__main__":
    main()
