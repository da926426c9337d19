"""A model version: a folder with the two networks, SSGL's references and `bundle.json`."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from rimscreen_models.results import Range, Record
from rimscreen_models.risk import RiskModel
from rimscreen_models.spagen import SpaGen
from rimscreen_models.ssgl import Penalties

SHIPPED = Path(__file__).parent / "shipped"
FILES = ("locator.onnx", "effunet.onnx", "ssgl.npz")
NAME = r"^\w[\w.-]{0,39}$"


class Fitted(Record):
    """The contents of `bundle.json`."""

    format: Literal[1] = 1
    name: str = Field(pattern=NAME)
    digests: dict[str, str] = Field(default_factory=dict)
    spagen: SpaGen
    healthy: Range
    glaucoma: Range
    ssgl: Penalties
    ssgl_disagreement: float  # the gap between the two vCDRs that raises a flag
    risk: RiskModel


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
        digest = hashlib.sha256(fitted.model_dump_json().encode()).hexdigest()
        return cls(folder, f"{fitted.name}-{digest[:8]}", fitted)

    @classmethod
    def seal(cls, folder: Path, fitted: Fitted) -> "Bundle":
        """Complete a folder that already holds `FILES`."""
        sealed = fitted.model_copy(update={"digests": {name: _digest(folder / name) for name in FILES}})
        (folder / "bundle.json").write_text(sealed.model_dump_json(indent=1) + "\n", encoding="utf-8")
        return cls.load(folder)

    def verify(self) -> None:
        for name in FILES:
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
