"""Times a grader's waits in a real browser: `python -m benchmarks.workstation FOLDER_OF_JPEGS`.

It starts its own servers as the tests do, so run `bin/test` once first.
"""

import argparse
import itertools
import os
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen_models.analyser import Analyser
from tests.needs import program
from tests.service.clinic import Clinic
from tests.service.servers import Installation, Services

# From the next key press to the frame after the one that first shows what `done` waits for.
STOPWATCH = """(condition) => {
    const before = document.querySelector(".case");
    const done = {
        model: () => !before.classList.contains("masked"),
        next: () => {
            const shown = document.querySelector(".case");
            const pictures = [...document.querySelectorAll(".shot:not([hidden]) img")];
            const drawn = pictures.every((one) => one.naturalWidth && one.style.transform);
            return shown && shown !== before && drawn;
        },
    }[condition];
    const frame = () => new Promise(requestAnimationFrame);
    window.waited = new Promise((resolve) => addEventListener("keydown", async ({ timeStamp }) => {
        while (!done()) await frame();
        await frame();
        await frame();
        resolve(performance.now() - timeStamp);
    }, { once: true, capture: true }));
}"""


def summary(milliseconds: Sequence[float]) -> str:
    p95 = statistics.quantiles(milliseconds, n=20, method="inclusive")[-1]
    return f"median {statistics.median(milliseconds):.0f}, p95 {p95:.0f}, most {max(milliseconds):.0f} ms"


@contextmanager
def stacks() -> Iterator[Iterator[tuple[str, Clinic, Installation]]]:
    """Each stack's empty installation, to fill in this process and then to serve."""

    def each() -> Iterator[tuple[str, Clinic, Installation]]:
        for stack, urls in (("embedded", {}), ("scale", services.start().new_installation())):
            with tempfile.TemporaryDirectory() as name:
                settings = {"data": Path(name) / "data"} | urls
                programme = Programme(Settings(**settings))
                programme.prepare()
                with Installation(settings, Path(name)) as installation:
                    yield stack, Clinic(programme, Analyser(programme.bundle)), installation
                programme.database.engine.dispose()

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    with Services() as services:
        yield each()


def wait_after(page: Page, key: str, condition: str) -> float:
    page.evaluate(STOPWATCH, condition)
    page.keyboard.press(key)
    return float(page.evaluate("window.waited"))


def measure(clinic: Clinic, installation: Installation, originals: list[Path], count: int, look: int) -> None:
    uploader, grader = clinic.user("uploader"), clinic.user("grader")
    # Decoders ignore bytes after a JPEG's end, but with them the file is no duplicate.
    copies = (path.read_bytes() + b"%d" % number for number, path in enumerate(itertools.cycle(originals)))
    for number in range(count + 1):
        files = {"OD.jpg": next(copies), "OS.jpg": next(copies)}
        uploader.upload(files, patient_id=f"P{number}", visit_date="2024-03-01")
    clinic.analyse()
    installation.serve("web", "--processes", 1)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 700})
        login = grader.browser.get_cookie("rimscreen").value
        page.context.add_cookies([{"name": "rimscreen", "value": login, "url": installation.url}])
        page.goto(f"{installation.url}/review")
        page.wait_for_selector(".case")
        model, following = [], []
        for _ in range(count):
            page.wait_for_timeout(look)
            model.append(wait_after(page, "n", "model"))
            page.wait_for_timeout(look)
            following.append(wait_after(page, "Enter", "next"))
    print(f"  N, to the model's answer: {summary(model)}")
    print(f"  Enter, to the next study: {summary(following)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40, help="studies to grade")
    parser.add_argument("--look", type=int, default=500, help="milliseconds before each key")
    arguments = parser.parse_args()
    originals = sorted(arguments.folder.glob("*.jpg"))
    if not originals:
        parser.error(f"{arguments.folder} holds no .jpg file")
    with stacks() as each:
        for stack, clinic, installation in each:
            print(stack)
            measure(clinic, installation, originals, arguments.count, arguments.look)


if __name__ == "__main__":
    main()
