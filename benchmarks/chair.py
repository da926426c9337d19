"""Times a chair-side slot in a real browser: `python -m benchmarks.chair FOLDER`.

Each JPEG in the folder is chosen for a new patient, on a one-worker `serve`. The clock runs from the choice
until the slot shows the picture and its verdict. The first also waits for the worker to load the model.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from tests.needs import program
from tests.service.browsing import log_in
from tests.service.clinic import Clinic
from tests.service.servers import Installation

WATCH = """() => {
    const slot = document.querySelector(".slot");
    const badge = slot.querySelector(".badge"), image = slot.querySelector("img");
    window.timed = new Promise((resolve) => slot.addEventListener("change", () => {
        const began = performance.now();
        const timer = setInterval(() => {
            if (badge.hidden || badge.matches(".busy") || image.hidden || !image.naturalWidth) return;
            clearInterval(timer);
            resolve((performance.now() - began) / 1000);
        }, 20);
    }, { capture: true }));
}"""


def processor_seconds() -> float:
    """Of the server and the browser, which are this process's descendants."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
    family = [os.getpid()]
    for pid in family:
        family += [child for child, stat in stats.items() if int(stat[1]) == pid]
    return sum(int(stats[pid][11]) + int(stats[pid][12]) for pid in family[1:]) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    files = sorted(Path(sys.argv[1]).glob("*.jpg"))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        settings = {"data": Path(folder) / "data"}
        programme = Programme(Settings(data=settings["data"]))
        programme.prepare()
        uploader = Clinic(programme, None).user("uploader")
        with Installation(settings, Path(folder)) as installation:
            installation.serve()
            page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
            clock, processor = [], []
            for number, file in enumerate(files, 1):
                visit = uploader.post("visits", patient_id=str(number), visit_date="2024-03-01")
                log_in(page, installation, uploader, f"/chair/{visit['id']}")
                page.evaluate(WATCH)
                before = processor_seconds()
                page.get_by_label("Right eye's file").set_input_files(file)
                clock.append(page.evaluate("window.timed"))
                processor.append(processor_seconds() - before)
    print(f"{len(files)} photographs, with a load average of {os.getloadavg()[0]:.1f}")
    for label, (first, *rest) in (("By the clock", clock), ("Processor time", processor)):
        median = statistics.median(rest)
        print(f"{label}: first {first:.2f} s, then median {median:.2f} s, most {max(rest):.2f} s")


if __name__ == "__main__":
    main()
