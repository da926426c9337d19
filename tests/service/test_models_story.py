"""An admin proves the model on a real set, in a browser, while two workers run."""

import csv
import io

import numpy as np
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from rimscreen.records.tables.analyses import Analysis
from rimscreen_models.bundle import Bundle
from tests.needs import shared_data
from tests.service.browsing import log_in
from tests.service.grading import grade
from tests.service.photographs import fundus
from tests.service.proving import other_bundle
from tests.service.servers import eventually


def test_an_admin_measures_adapts_changes_the_model_and_goes_back(
    clinic, admin, senior, installation, page, tmp_path
):
    def screen(number):
        files = {"R.jpg": fundus("R", number), "L.jpg": fundus("L", number)}
        batch = admin.upload(files, patient_id=str(number), visit_date="2024-03-01")
        eventually(lambda: admin.get(f"batches/{batch}")["finished"])
        return admin.get(f"studies/{grade(senior)['study_id']}")

    def choose(version, reason):
        form = page.locator("#choose")
        form.get_by_label("Version").select_option(label=version)
        form.get_by_label("Reason").fill(reason)
        form.get_by_role("button", name="Put in force").click()
        expect(page.get_by_role("cell", name=reason)).to_be_visible()

    hygd, shipped = shared_data() / "hygd", Bundle.load().version
    scored = installation.run("score", hygd / "images").stdout
    with (hygd / "labels.csv").open() as file:
        truth = {row["file"]: row["glaucoma"] == "1" for row in csv.DictReader(file)}
    rows = [row for row in csv.DictReader(io.StringIO(scored)) if row["status"] == "scored"]
    cases = np.array([truth[row["file"].rpartition("/")[2]] for row in rows])
    auroc = roc_auc_score(cases, [float(row["risk"]) for row in rows])
    sensitivity = np.mean([row["suggestion"] == "refer" for row in rows], where=cases)
    for module in ("torch", "sklearn", "onnx", "matplotlib"):  # as in the base install
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    installation.environment["PYTHONPATH"] = str(tmp_path)
    installation.serve("serve", "--jobs", 2)
    before = screen(1)

    log_in(page, installation, admin, "/models")
    page.get_by_role("link", name="Upload a set").click()
    page.locator("#folder").set_input_files(hygd)
    expect(page.get_by_text("A validation set, kept apart from patients")).to_be_visible()
    eventually(lambda: admin.get("batches/2")["finished"])
    page.goto(f"{installation.url}/models")
    page.get_by_role("link", name="Unnamed camera at main").click()
    cells = page.locator("#validation tbody td")
    expect(cells.nth(0)).to_contain_text(f"{auroc:.3f} ")
    expect(cells.nth(1)).to_contain_text(f"{sensitivity:.1%} ")

    page.get_by_role("button", name="Adapt to this camera").click()
    expect(page.get_by_role("row", name="After, cross-validated by patient")).to_be_visible()
    expect(page.get_by_text("Candidate adapted-").or_(page.get_by_text("no sure gain"))).to_be_visible()

    wary, archive = other_bundle(tmp_path, own_files=True)
    page.get_by_role("link", name="All models").click()
    page.locator("#add-version input").set_input_files({"name": "a.zip", "mimeType": "", "buffer": archive})
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("row", name=wary)).to_contain_text("Ready")
    choose(wary, "To see it work")
    during = screen(2)
    choose("The default", "It refers everyone")
    after = screen(3)

    models = [{eye["model"] for eye in one["result"]["eyes"].values()} for one in (before, during, after)]
    assert models == [{shipped}, {wary}, {shipped}]
    assert [admin.get(f"studies/{one['id']}")["result"] for one in (before, during)] == [
        before["result"],
        during["result"],
    ]
    assert len(clinic.rows(Analysis, model=wary)) == 2
