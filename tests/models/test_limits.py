import subprocess
import sys

import pytest

from tests.models.files import PAST_THE_LIMITS

# Once everything is imported, the process may grow by 300 MB.
UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from rimscreen_models import dicom_pixels
from rimscreen_models.pictures import decode
from rimscreen_models.results import Refused

size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 300 * 10**6,) * 2)
try:
    decode(sys.stdin.buffer.read())
except Refused as refusal:
    print(refusal.code, refusal)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is set from /proc")
@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_a_file_past_a_limit_is_refused_by_that_limit_under_a_memory_cap(name):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], input=PAST_THE_LIMITS[name](), capture_output=True, check=True
    )
    assert done.stdout.startswith(b"too_large") and b"the limit of" in done.stdout, done.stdout
