"""Labelled sets: folders with `images/`, `labels.csv` and perhaps `masks/` or `discs/`."""

import csv
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field, ValidationError

from rimscreen_models.pictures import Picture, decode
from rimscreen_models.results import Eye, Record, Refused
from rimscreen_models.views import Pixels

Split = Literal["train", "validation", "test"]
NEIGHBOURS = 4  # without patient ids, rows this close may be one person's eyes and stay together


class Annotation(Record):
    file: str
    split: Literal["train", "test"] = "train"
    patient: str | None = None
    eye: Eye | None = None
    glaucoma: Annotated[int, Field(ge=0, le=1)] | None = None
    vcdr: float | None = None
    rnfl: float | None = None  # the nerve fibre layer's mean thickness, in µm
    quality: Literal["good", "usable", "reject"] | None = None


@dataclass(frozen=True)
class Example:
    folder: Path
    annotation: Annotation
    split: Split
    patient: str  # within the set; neighbouring rows stand in where the set names none

    @property
    def set_name(self) -> str:
        return self.folder.name

    @property
    def path(self) -> Path:
        return self.folder / "images" / self.annotation.file

    @property
    def mask_path(self) -> Path:
        """In `masks/`, or else in `discs/`, whose masks say nothing of the cup."""
        name = Path(self.annotation.file).with_suffix(".png")
        disc_only = self.folder / "discs" / name
        mask = self.folder / "masks" / name
        return disc_only if disc_only.exists() and not mask.exists() else mask

    @property
    def is_disc_only(self) -> bool:
        return self.mask_path.is_relative_to(self.folder / "discs")

    def read_picture(self) -> Picture:
        try:
            return decode(self.path.read_bytes())
        except Refused as refusal:
            raise ValueError(f"{self.path}: {refusal}") from None

    def read_mask(self, picture: Picture) -> Pixels | None:
        if not (path := self.mask_path).exists():
            return None
        with Image.open(path) as image:
            mask = np.asarray(image)
        if mask.shape[:2] != (picture.height, picture.width):
            raise ValueError(f"{path} is not the size of its photograph.")
        if mask.ndim != 2 or not 0 < mask.max() <= 2:
            raise ValueError(f"{path} must show a disc in one channel: 0 background, 1 rim, 2 cup.")
        return mask


def read_sets(folders: Iterable[Path], validation_share: float = 0.15) -> list[Example]:
    """The examples of each folder, which is a set or holds sets."""
    examples = []
    for folder in folders:
        tables = sorted([*folder.glob("labels.csv"), *folder.glob("*/labels.csv")])
        if not tables:
            raise ValueError(f"There is no labels.csv in {folder} or in the folders directly inside it.")
        for table in tables:
            examples += _split(table.parent.resolve(), _read_labels(table), validation_share)
    names = [folder.name for folder in {example.folder for example in examples}]
    if len(set(names)) < len(names):
        raise ValueError("Two sets have the same folder name. Rename one.")
    return list(dict.fromkeys(examples))


def _read_labels(table: Path) -> list[Annotation]:
    labels = []
    with table.open(newline="", encoding="utf-8-sig") as file:
        for line, row in enumerate(csv.DictReader(file), start=2):
            cells = {key.strip().lower(): cell.strip() for key, cell in row.items() if key and cell}
            try:
                labels += [Annotation.model_validate(cells)] if cells else []
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(f"{table}, line {line}, {first['loc'][0]}: {first['msg']}.") from None
    return labels


def _people(labels: list[Annotation]) -> list[str]:
    return [label.patient or str(row // NEIGHBOURS) for row, label in enumerate(labels)]


def _split(folder: Path, labels: list[Annotation], share: float) -> list[Example]:
    train = [label for label in labels if label.split == "train"]
    test = [label for label in labels if label.split == "test"]
    people = _people(train)
    cases = {person for person, label in zip(people, train, strict=True) if label.glaucoma}
    aside: set[str] = set()
    for group in (cases, set(people) - cases):
        shuffled = sorted(group, key=lambda person: (zlib.crc32(person.encode()), person))
        aside.update(shuffled[: int(np.ceil(len(group) * share)) if len(group) > 1 else 0])
    return [
        Example(folder, label, "validation" if person in aside else "train", person)
        for person, label in zip(people, train, strict=True)
    ] + [Example(folder, label, "test", person) for person, label in zip(_people(test), test, strict=True)]
