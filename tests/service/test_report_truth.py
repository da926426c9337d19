"""The reports find what was planted in a simulated programme, and nothing that was not."""

from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from tests.service import simulation
from tests.service.clinic import Clinic, embedded
from tests.service.reporting import by_name, figures, findings, table
from tests.service.simulation import DRIFTING_CAMERA, MODELS, OUTLIER_SITE, POOR_GRADER, SITES, simulate

KINDS = ("programme", "graders", "model")


def near(estimate, truth):
    """Within half as much again as the interval, since many are checked at once."""
    value = estimate["value"]
    return value - 1.5 * (value - estimate["low"]) <= truth <= value + 1.5 * (estimate["high"] - value)


@pytest.fixture(scope="module", params=["double", "triage"])
def planted(request, tmp_path_factory):
    programme = Programme(Settings(data=tmp_path_factory.mktemp("simulated")))
    programme.prepare()
    truth = simulate(programme.database, studies=12_000, protocol=request.param)
    admin = Clinic(programme, None).user("admin")
    yield SimpleNamespace(truth=truth, **{kind: admin.get(f"reports/{kind}") for kind in KINDS})
    programme.database.engine.dispose()


def test_the_counts_and_rates_are_the_planted_ones(planted):
    report, truth = planted.programme, planted.truth
    files = {name: cells["files"] for name, cells in by_name(report, "files").items()}
    names = ("Accepted as photographs", "Duplicates", "Not photographs", "Refused", "Held for a manager")
    statuses = ("accepted", "duplicate", "skipped", "refused", "held")
    assert [files[name] for name in names] == [truth.files[status] for status in statuses]
    assert files["All files received"] == truth.files.total()
    assert report["outcomes"] == {key: count for key, count in truth.outcomes.items() if key}
    found = figures(report)
    assert found["in_time"]["value"] == pytest.approx(truth.in_time[True] / truth.in_time.total())
    assert found["refer_rate"]["value"] == pytest.approx(simulation.PREVALENCE, abs=0.012)
    assert near(
        by_name(report, "sites")[OUTLIER_SITE]["ungradable_rate"], 2 * 0.92 * simulation.SPOILT_AT_OUTLIER
    )


def test_the_outlier_site_the_poor_grader_and_the_drift_are_found_and_nothing_else(planted):
    outside = {site: cells["outside"] for site, cells in by_name(planted.programme, "sites").items()}
    assert outside == dict.fromkeys(SITES, "") | {OUTLIER_SITE: "High ungradable rate"}
    assert [finding["grader"] for finding in planted.graders["findings"]] == [POOR_GRADER]
    drift = f"Camera {DRIFTING_CAMERA} has drifted under simulated-2: quality down, vCDR up."
    assert findings(planted.model) == [drift]


def test_weighting_gives_the_agreement_that_reading_everything_twice_would(planted):
    report, truth = planted.graders, planted.truth
    first, second = np.array(truth.pairs).T
    assert near(figures(report)["kappa"], metrics.cohen_kappa_score(first, second))
    assert near(figures(report)["agreed"], np.mean(first == second))
    read = np.array([list(cells.values())[1:] for cells in table(report, "read_twice")])
    assert not near(figures(report)["agreed"], read.trace() / read.sum())  # which unweighted counts would not
    graders, grades, outcomes = np.array(truth.grades).T
    for name in simulation.SKILL:
        for column, outcome in (("referred", "refer"), ("passed", "no_refer")):
            agreed = np.mean(grades[(graders == name) & (outcomes == outcome)] == outcome)
            assert near(by_name(report, "with_outcome")[name][column], agreed), (name, column)
    misses = by_name(report, "misses")["All graders"]
    assert near(misses["rate"], truth.misses / (misses["sampled"] + misses["unsampled"]))


def test_the_models_accuracy_is_the_planted_one(planted):
    models, risks, suggestions, impressions, outcomes = np.array(planted.truth.scores).T
    for key, verdicts in (("outcome", outcomes), ("impressions", impressions)):
        rows = {row["version"]: row for row in table(planted.model, key) if row["camera"] == "All cameras"}
        for model in MODELS:
            judged = (models == model) & (verdicts != "ungradable")
            cases, suggests = verdicts[judged] == "refer", suggestions[judged] == "refer"
            assert near(rows[model]["area"], metrics.roc_auc_score(cases, risks[judged].astype(float)))
            assert near(rows[model]["sensitivity"], suggests[cases].mean())
            assert near(rows[model]["specificity"], 1 - suggests[~cases].mean())
            if key == "outcome":
                assert rows[model]["area"]["value"] == pytest.approx(simulation.auc_of(model), abs=0.05)


@embedded
@pytest.mark.parametrize("seed", [2, 3])
def test_a_sound_programme_is_accused_of_nothing(clinic, admin, seed):
    simulate(clinic.database, studies=6000, seed=seed, planted=False)
    assert findings(admin.get("reports/graders")) == findings(admin.get("reports/model")) == []
    assert not any(cells["outside"] for cells in table(admin.get("reports/programme"), "sites"))


def test_each_filter_divides_the_programme_exactly(clinic, admin):
    simulate(clinic.database, studies=800, days=60)
    middle = date.today() - timedelta(days=30)  # noqa: DTZ011

    def counts(query):
        programme, graders, model = (admin.get(f"reports/{kind}?{query}") for kind in KINDS)
        files, studies = table(programme, "files"), table(programme, "outcomes")
        assert sum(row["files"] for row in files[1:5]) == files[0]["files"] == programme["photographs"]
        assert sum(row["files"] for row in files[1:-1]) == files[-1]["files"]
        for column, total in (("photographs", programme["photographs"]), ("studies", programme["studies"])):
            assert sum(row[column] for row in studies[:-1]) == studies[-1][column] == total
        eyes = sum(row["eyes"] for row in table(model, "outcome") if row["camera"] != "All cameras")
        whole = [programme[key] for key in ("studies", "photographs", "analyses")]
        return np.array([*whole, figures(graders)["grades"], eyes, files[-1]["files"]])

    everything = counts("")
    assert (counts(f"last_date={middle}") + counts(f"first_date={middle + timedelta(1)}") == everything).all()
    assert (sum(counts(f"site={site}") for site in SITES) == everything).all()
    cameras = {camera for _, camera in SITES.values()}
    # A file that was never read has no camera.
    assert (sum(counts(f"camera={camera}") for camera in cameras) == everything)[:-1].all()
    assert clinic.user("manager", "north").get("reports/model") == admin.get("reports/model?site=north")


@embedded
@pytest.mark.parametrize(
    ("plan", "graders", "model"),
    [
        ({"protocol": "single"}, "no chance of a second reading", "the outcome there is one grader's"),
        ({"sample_rate": 0}, "no chance of a second reading", "the outcome there is one grader's"),
        ({"protocol": "triage", "sample_rate": 0}, "no chance", "its sensitivity is overstated"),
    ],
)
def test_a_report_says_what_no_weighting_can_tell(clinic, admin, plan, graders, model):
    simulate(clinic.database, studies=300, **plan)
    assert graders in findings(admin.get("reports/graders"))[-1]
    assert model in findings(admin.get("reports/model"))[0]
    assert all(admin.api("GET", f"reports/{kind}.pdf").status_code == 200 for kind in KINDS)
