"""Several small files in one request: a line of JSON that lists them, and then their bytes end to end."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from rimscreen.core.problems import Problem
from rimscreen.intake.limits import MAX_FILES_IN_PARCEL, MAX_KEY_LENGTH, MAX_NAME_LENGTH


class ParcelFile(BaseModel):
    file: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    size: int = Field(ge=0)
    key: str | None = Field(None, min_length=1, max_length=MAX_KEY_LENGTH, pattern="^[^/]*$")


LABELS: TypeAdapter[list[ParcelFile]] = TypeAdapter(
    Annotated[list[ParcelFile], Field(min_length=1, max_length=MAX_FILES_IN_PARCEL)]
)


def wrap(files: Sequence[tuple[ParcelFile, bytes]]) -> bytes:
    return b"".join([LABELS.dump_json([label for label, _ in files]), b"\n", *(data for _, data in files)])


def unwrap(parcel: bytes) -> list[tuple[ParcelFile, bytes]]:
    start = parcel.find(b"\n") + 1
    try:
        labels = LABELS.validate_json(parcel[:start])
    except ValidationError:
        raise Problem(
            f"A parcel starts with one line of JSON that lists 1 to {MAX_FILES_IN_PARCEL} files: "
            '[{"file": NAME, "size": BYTES, "key": KEY}].'
        ) from None
    if start + sum(label.size for label in labels) != len(parcel):
        raise Problem("The parcel's length is not the sum of its files' sizes. Send it again.")
    files = []
    for label in labels:
        files.append((label, parcel[start : start + label.size]))
        start += label.size
    return files
