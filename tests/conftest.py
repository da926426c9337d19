import os

import pytest
from hypothesis import HealthCheck, settings

from tests import needs

# Seeded, and with no clock in them, so that a loaded machine changes nothing.
settings.register_profile(
    "steady", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")

# A developer's own installation must never be touched.
for name in [name for name in os.environ if name.startswith("RIMSCREEN_")]:
    del os.environ[name]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    return needs.shared_data()
