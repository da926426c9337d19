"""One file in, one result out."""

import io
import os
from pathlib import Path

import cv2

from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Bundle
from rimscreen_models.limits import check_bytes
from rimscreen_models.names import eye_from_name
from rimscreen_models.pictures import Picture, decode
from rimscreen_models.results import Eye, Refused
from rimscreen_models.table import Result, shown
from rimscreen_models.tracing import mask_of


class Scorer:
    """Loads a model once, and scores files with it on one core."""

    def __init__(
        self, model: Path | None = None, device: str = "cpu", prevalence: float | None = None
    ) -> None:
        self.analyser = Analyser(Bundle.load(model), device)
        self.prevalence = prevalence

    def score(self, path: os.PathLike[str] | str, eye: Eye | None = None, mask: Path | None = None) -> Result:
        """`eye` overrides the file's own. A scored photograph's mask is written to `mask`, if given."""
        path = Path(path)
        try:
            data = _read(path)
            picture = decode(data)
            tagged, conflict = _tagged_eye(data, picture)
        except Refused as refusal:
            return Result(file=shown(path), status="refused", reason=str(refusal))
        reading = self.analyser.read(picture)
        disc = reading.disc
        sources = {
            "user": eye,
            "dicom": tagged,
            "name": None if conflict else eye_from_name(path.name),
            "image": disc.seen_eye if disc else None,
        }
        source = next((source for source, told in sources.items() if told), None)
        eye = sources[source] if source else None
        if disc and mask:
            mask.write_bytes(
                cv2.imencode(".png", mask_of(disc.outlines, picture.width, picture.height))[1].data
            )
        return Result(
            file=shown(path),
            status="scored" if disc else "ungradable",
            reason=reading.reason
            or (f"{conflict} Check the eye." if conflict and source != "user" else None),
            eye=eye,
            eye_source=source,
            quality=reading.quality,
            assessment=assess(self.analyser.bundle.fitted, reading, eye, self.prevalence)
            if disc and eye
            else None,
            mask=shown(mask) if disc and mask else None,
            model=reading.model,
        )


def _read(path: Path) -> bytes:
    try:
        if not path.is_dir():
            check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"The file cannot be opened: {(error.strerror or 'unknown cause').lower()}.") from error


def _tagged_eye(data: bytes, picture: Picture) -> tuple[Eye | None, str | None]:
    if not picture.from_dicom:
        return None, None
    from rimscreen_models.dicom import read_header  # pydicom is slow to import

    header = read_header(io.BytesIO(data))
    return (header.eye, header.eye_conflict) if header else (None, None)
