"""The lock file."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.needs import ROOT


def test_every_dependency_is_locked_to_a_version_that_it_allows():
    """Run `bin/lock` after changing `pyproject.toml`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    locked = [Requirement(line) for line in lines if line and not line.startswith("#")]
    assert all(one.url is None and [pin.operator for pin in one.specifier] == ["=="] for one in locked)

    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["train"]):
        pins = [pin for one in locked if one.name == canonicalize_name(wanted.name) for pin in one.specifier]
        assert pins and all(pin.version in wanted.specifier for pin in pins), wanted
