"""A model version: a folder with the networks, SSGL's references and `bundle.json`."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from rimscreen_models.results import Range, Record
from rimscreen_models.risk import RiskModel
from rimscreen_models.spagen import SpaGen
from rimscreen_models.ssgl import Penalties

SHIPPED = Path(__file__).parent / "shipped"
FILES = {
    1: ("locator.onnx", "effunet.onnx", "ssgl.npz"),
    2: ("locator.onnx", "effunet.onnx", "wide.onnx", "ssgl.npz"),
}
NAME = r"^\w[\w.-]{0,39}$"


def _fields(*whole: str, **nested: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(whole, True) | nested


# What a version is the digest of. Stored analyses name their version, so it must never move: a new field
# is None where it is absent, which leaves it out.
VERSIONED = _fields(
    *("format", "name", "digests", "ssgl_disagreement"),
    spagen=_fields("variant", "coefficients", "cdar_slope", "effects", "noise"),
    healthy=_fields("low", "mean", "high"),
    glaucoma=_fields("low", "mean", "high"),
    ssgl=_fields("similarity", "sparsity", "group"),
    risk=_fields("thresholds", "rule", "high", "local", parts={"__all__": _fields("weight", "neutral")}),
)


class Fitted(Record):
    """The contents of `bundle.json`: all that it takes to assess a reading, with no network."""

    format: Literal[1, 2] = 1
    name: str = Field(pattern=NAME)
    digests: dict[str, str] = Field(default_factory=dict)
    spagen: SpaGen
    healthy: Range
    glaucoma: Range
    ssgl: Penalties
    ssgl_disagreement: float  # the gap between the two vCDRs that raises a flag
    risk: RiskModel

    @property
    def version(self) -> str:
        figures = self.model_dump_json(include=VERSIONED, exclude_none=True)
        return f"{self.name}-{hashlib.sha256(figures.encode()).hexdigest()[:8]}"

    @property
    def files(self) -> tuple[str, ...]:
        return FILES[self.format]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    version: str  # changes with any weight or figure, so two models can never share a version
    fitted: Fitted

    @property
    def healthy(self) -> Range:
        return self.fitted.healthy

    @property
    def glaucoma(self) -> Range:
        return self.fitted.glaucoma

    @classmethod
    def load(cls, path: Path | None = None) -> "Bundle":
        folder = Path(path or SHIPPED)
        try:
            fitted = Fitted.model_validate_json((folder / "bundle.json").read_bytes())
        except (OSError, ValidationError):
            raise ValueError(f"{folder} is not a model bundle: it has no valid bundle.json.") from None
        return cls(folder, fitted.version, fitted)

    @classmethod
    def seal(cls, folder: Path, fitted: Fitted) -> "Bundle":
        """Complete a folder that already holds the other files."""
        sealed = fitted.model_copy(
            update={"digests": {name: _digest(folder / name) for name in fitted.files}}
        )
        (folder / "bundle.json").write_text(
            sealed.model_dump_json(indent=1, exclude_none=True) + "\n", encoding="utf-8"
        )
        return cls.load(folder)

    def copy_files(self, folder: Path) -> None:
        """Start another bundle in `folder`, for `seal` to complete."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.fitted.files:
            shutil.copyfile(self.folder / name, folder / name)

    def verify(self) -> None:
        for name in self.fitted.files:
            path = self.folder / name
            if not path.is_file() or _digest(path) != self.fitted.digests.get(name):
                raise ValueError(f"{path} is missing or damaged.")


def check_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise ValueError("A model's name has up to 40 letters, digits, dots and hyphens.")


def check_vacant(folder: Path) -> None:
    if (folder / "bundle.json").exists():
        raise ValueError(f"{folder} already holds a model, which may be in use. Give --out a new folder.")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
