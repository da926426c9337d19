"""What a test needs from the machine. Without it the test skips, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name):
    path = os.pathsep.join([str((ROOT / ".services" / "bin").resolve()), os.environ["PATH"]])
    return shutil.which(name, path=path) or lacking(f"{name} is not installed; see docs/development.md")


def shared_data():
    folder = ROOT.parent / "shared" / "data"
    return folder if folder.is_dir() else lacking("../shared/data is not there")
