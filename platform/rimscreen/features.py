"""Every feature's package uses the same file names, so its tables and routes are found by name."""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def modules(pattern: str) -> list[ModuleType]:
    paths = sorted(Path(__file__).parent.glob(f"*/{pattern}.py"))
    return [import_module(f"rimscreen.{path.parent.name}.{path.stem}") for path in paths]
