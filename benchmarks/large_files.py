"""Time and memory for the costliest files within each limit: `python -m benchmarks.large_files [WORD...]`.

Each file is read in a new process, first as the web process reads it and then as a worker does. Memory is
read from /proc, so it needs Linux. A WORD chooses the files whose names hold it.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pydicom import uid
from skimage import data

from rimscreen.core.problems import Problem
from rimscreen_models.limits import LARGE_BYTES, MAX_PIXELS, MAX_PIXELS_OF
from rimscreen_models.results import Refused
from tests.models import files
from tests.service import spreadsheets
from tests.service.family import megabytes


def retina(kind: str = "", pixels: int = MAX_PIXELS) -> Image.Image:
    height = int((MAX_PIXELS_OF.get(kind, pixels) / 1.5) ** 0.5)
    return Image.fromarray(data.retina()).resize((height * 3 // 2, height), Image.Resampling.BILINEAR)


def twelve_bits(image: Image.Image) -> np.ndarray:
    return np.asarray(image).astype(np.uint16) * 16


def by_opencv(extension: str, levels: np.ndarray, *options: int) -> bytes:
    return cv2.imencode(extension, levels[..., ::-1], options)[1].tobytes()


def deflated() -> bytes:
    made = files.dataset(np.asarray(retina()), PatientOrientation=["F", "R"])
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return files.written(made)


def in_dicom(image: Image.Image, kind: str, syntax: str, **options: object) -> bytes:
    return files.encapsulated(np.asarray(image), files.saved(image, kind, **options), syntax)


PICTURES: dict[str, Callable[[], bytes]] = {
    "baseline JPEG, Adobe RGB": lambda: files.saved(
        retina("baseline JPEG"), "JPEG", quality=95, icc_profile=files.adobe_rgb_profile()
    ),
    "progressive CMYK JPEG": lambda: files.saved(
        retina("CMYK JPEG").convert("CMYK"), "JPEG", progressive=True
    ),
    "progressive JPEG, padded": lambda: files.saved(retina(), "JPEG", progressive=True, subsampling=0).ljust(
        LARGE_BYTES, b"\0"
    ),
    "PNG with alpha": lambda: files.saved(retina().convert("RGBA"), "PNG", compress_level=1),
    "12-bit PNG": lambda: by_opencv(".png", twelve_bits(retina("more than eight bits"))),
    "uncompressed TIFF": lambda: files.saved(retina(), "TIFF"),
    "uncompressed 12-bit TIFF": lambda: by_opencv(
        ".tiff", twelve_bits(retina("more than eight bits")), cv2.IMWRITE_TIFF_COMPRESSION, 1
    ),
    "WebP": lambda: files.saved(retina("WebP"), "WEBP", lossless=True, method=0, quality=0),
    "AVIF": lambda: files.saved(retina(), "AVIF", speed=10, subsampling="4:4:4"),
    "JPEG 2000": lambda: files.saved(retina("JPEG 2000"), "JPEG2000"),
    "12-bit JPEG 2000": lambda: by_opencv(".jp2", twelve_bits(retina("more than eight bits"))),
    "uncompressed DICOM": lambda: files.written(files.dataset(np.asarray(retina()))),
    "uncompressed 12-bit DICOM": lambda: files.written(
        files.dataset(twelve_bits(retina("more than eight bits")))
    ),
    "deflated DICOM": deflated,
    "JPEG 2000 DICOM": lambda: in_dicom(retina("JPEG 2000"), "JPEG2000", uid.JPEG2000Lossless, no_jp2=True),
    "lossless JPEG DICOM": lambda: files.recompressed(
        files.dataset(np.asarray(retina("lossless DICOM"))), "JPEGLosslessProcess14_1"
    ),
    "12-bit JPEG-LS DICOM": lambda: files.recompressed(
        files.dataset(twelve_bits(retina("16-bit lossless DICOM"))), "JPEGLSLossless"
    ),
    **files.PAST_THE_LIMITS,
}

MANIFESTS: dict[str, Callable[[], bytes]] = {
    "CSV of 150,000 rows": lambda: "\n".join(map(",".join, manifest_rows())).encode(),
    "XLSX of 150,000 rows": lambda: spreadsheets.workbook(manifest_rows()),
    "XLSX with cells in column XFD": lambda: spreadsheets.raw_workbook(
        spreadsheets.numbered(20_000, '<c r="XFD1"/>')
    ),
    **spreadsheets.PAST_THE_LIMITS,
}


def manifest_rows() -> Iterator[list[str]]:
    yield ["file", "patient_id", "eye", "date", "name", "birth_date"]
    for at in range(150_000):
        born = f"{1930 + at % 61}-{1 + at % 11:02}-{1 + at % 27:02}"
        yield [
            f"export/{at // 2}/{at}.jpg",
            f"A{at // 2}",
            "RL"[at % 2],
            "2024-03-01",
            f"Inés {at // 2}",
            born,
        ]


def as_a_manifest(path: Path) -> Callable[[], object]:
    from rimscreen.intake.manifests import read_manifest

    read_manifest(spreadsheets.raw_workbook(spreadsheets.numbered(1)), None)
    return lambda: read_manifest(path.read_bytes(), None)


def as_the_web_process(path: Path) -> Callable[[], object]:
    from rimscreen.intake.arrivals import Arrival, examine

    return lambda: examine(Arrival(site_id=1), path.open("rb"))


def as_a_worker(path: Path) -> Callable[[], object]:
    from rimscreen_models.analyser import Analyser
    from rimscreen_models.bundle import Bundle
    from rimscreen_models.pictures import decode
    from rimscreen_workers.pictures import pictures_of

    analyser = Analyser(Bundle.load())
    analyser.read(decode(files.saved(retina(pixels=10**6), "JPEG")))

    def analyse() -> None:
        original = path.read_bytes()
        picture = decode(original)
        list(pictures_of(original, picture))
        analyser.read(picture)

    return analyse


def measure(prepare: Callable[[Path], Callable[[], object]], path: Path) -> str:
    read, refused = prepare(path), "refused"
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes(os.getpid()), time.process_time()
    with suppress(Refused, Problem):
        read()
        refused = ""
    peak = megabytes(os.getpid(), peak=True)
    return f"{time.process_time() - start:5.1f} s {peak:4} MB (+{peak - before:3}) {refused:8}"


def alone(prepare: Callable[[Path], Callable[[], object]], path: Path) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, prepare, path).result()


def main() -> None:
    print(f"{'':44}{'web process':32}worker")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        for name, make in (PICTURES | MANIFESTS).items():
            if any(word in name for word in sys.argv[1:] or [""]):
                size = path.write_bytes(make()) // 10**6
                readers = [as_a_manifest] if name in MANIFESTS else [as_the_web_process, as_a_worker]
                costs = [alone(reader, path) for reader in readers]
                print(f"{name:36}{size:4} MB", *costs, flush=True)


if __name__ == "__main__":
    main()
