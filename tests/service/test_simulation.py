"""The simulated programme is what the product itself would have made."""

import pytest

from tests.service.grading import grade, take
from tests.service.simulation import simulate


@pytest.mark.parametrize("protocol", ["double", "triage", "single"])
def test_the_product_carries_on_from_a_simulated_programme(clinic, protocol):
    truth = simulate(clinic.database, studies=300, days=30, protocol=protocol)
    manager, grader = clinic.user("admin"), clinic.user("grader")
    assert manager.get("reports/programme")["outcomes"]["refer"] == truth.outcomes["refer"] > 0
    assert len(manager.get("studies")["studies"]) > 10
    assert "Patient" in manager.page("/studies/1")
    assert grade(grader) != take(grader)
