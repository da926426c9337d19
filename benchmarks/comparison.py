"""Measure alignment, the noise of repeat photographs, and how often change is marked.

.venv/bin/python benchmarks/comparison.py GRAPE_FOLDER [FOLDER_OF_CAMERA_FILES]

The set needs the columns `patient`, `eye`, `years`, `camera` and `progressed`. Only `train` is read. Run it
when the shipped model changes, and put the noise that it prints in `rimscreen_models/differences.py`.
"""

import csv
import itertools
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rimscreen_models.alignment import FEWEST_MATCHES, Landmarks, Overlay, align, fit, landmarks_of
from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import POOR_QUALITY
from rimscreen_models.bundle import Bundle
from rimscreen_models.differences import NOISE, Difference, Noise, difference
from rimscreen_models.pictures import decode
from rimscreen_models.results import Eye, Outlines

STRANGERS, FOLDS = 4000, 5


@dataclass(frozen=True)
class Seen:
    row: dict[str, str]
    good: bool
    outlines: Outlines
    landmarks: Landmarks
    seconds: float  # of CPU, to decode it and find its landmarks

    @property
    def eye(self) -> tuple[str, Eye]:
        return self.row["patient"], "R" if self.row["eye"] == "R" else "L"


@dataclass(frozen=True)
class Pair:
    earlier: Seen
    later: Seen
    overlay: Overlay | None
    seconds: float

    @property
    def good(self) -> bool:
        return self.earlier.good and self.later.good

    @property
    def progressed(self) -> bool:
        return self.later.row["progressed"] == "1"

    def difference(self, noise: Noise | None) -> Difference:
        assert self.overlay
        return difference(self.later.outlines, self.earlier.outlines, self.overlay, self.later.eye[1], noise)


def see(analyser: Analyser, path: Path, row: dict[str, str]) -> Seen | None:
    data, start = path.read_bytes(), time.process_time()
    picture = decode(data)
    decoding, reading = time.process_time() - start, analyser.read(picture)
    if reading.disc is None:
        return None
    start = time.process_time()
    landmarks = landmarks_of(picture, reading.disc.outlines)
    seconds = decoding + time.process_time() - start
    return Seen(row, reading.quality >= POOR_QUALITY, reading.disc.outlines, landmarks, seconds)


def pair_of(earlier: Seen, later: Seen) -> Pair:
    start = time.process_time()
    overlay = align(later.landmarks, earlier.landmarks)
    return Pair(earlier, later, overlay, time.process_time() - start + earlier.seconds + later.seconds)


def share(of: Iterable[object]) -> str:
    values = [bool(one) for one in of]
    return f"{sum(values)} of {len(values)} ({sum(values) / max(len(values), 1):.1%})"


def timing(pairs: Iterable[Pair]) -> str:
    median, most = np.percentile([1000 * pair.seconds for pair in pairs], [50, 100])
    return f"median {median:.0f} ms of CPU, at most {most:.0f}, with decoding both"


def noise_of(pairs: Sequence[Pair]) -> Noise:
    stable = [pair.difference(None) for pair in pairs if not pair.progressed]
    sizes = [(abs(one.vcdr - one.earlier_vcdr), max(map(abs, one.rim))) for one in stable]
    vcdr, rim = np.percentile(sizes, 95, axis=0, method="higher").round(2)
    return Noise(vcdr=vcdr, rim=rim)


def report_marks(pairs: Sequence[Pair]) -> None:
    """Each pair is judged by the noise of other patients."""
    patients = sorted({pair.later.eye[0] for pair in pairs})
    random.Random(0).shuffle(patients)
    by_eye = defaultdict(list)
    for fold in (set(patients[start::FOLDS]) for start in range(FOLDS)):
        noise = noise_of([pair for pair in pairs if pair.later.eye[0] not in fold])
        for pair in (pair for pair in pairs if pair.later.eye[0] in fold):
            by_eye[pair.progressed, pair.later.eye].append(pair.difference(noise))
    for progressed in (True, False):
        eyes = [found for (did, _), found in by_eye.items() if did == progressed]
        each = [one for found in eyes for one in found]
        print("Field progressed:" if progressed else "Field stable:")
        print("  pairs marked worse:", share(one.worse for one in each))
        print("  pairs marked only better:", share(not one.worse and (one.cup or one.wider) for one in each))
        print("  eyes with any pair marked worse:", share(any(one.worse for one in found) for found in eyes))


def main(folder: Path, camera_files: Path | None = None) -> None:
    analyser = Analyser(Bundle.load())
    with (folder / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    rows.sort(key=lambda row: float(row["years"]))
    seen = [one for row in rows if (one := see(analyser, folder / "images" / row["file"], row))]
    print(f"Model {analyser.bundle.version}. A disc in {len(seen)} of {len(rows)} photographs.")

    everyone = list(itertools.combinations(seen, 2))
    pairs = [pair_of(one, other) for one, other in everyone if one.eye == other.eye]
    eyes = [(row["patient"], row["eye"]) for row in rows]
    with_no_disc = sum(one == other for one, other in itertools.combinations(eyes, 2)) - len(pairs)
    print("One eye's pairs that align:", share([pair.overlay for pair in pairs] + [None] * with_no_disc))
    crossed = [pair for pair in pairs if pair.earlier.row["camera"] != pair.later.row["camera"]]
    print("  across cameras:", share(pair.overlay for pair in crossed))
    print("  both good:", share(pair.overlay for pair in pairs if pair.good))
    print("  time:", timing(pairs))
    if camera_files:
        large = [one for path in sorted(camera_files.iterdir()) if (one := see(analyser, path, {}))]
        print("  time on camera files:", timing(pair_of(one, one) for one in large))

    # Of one side, which are the likeliest to be confused.
    strangers = [
        (one, other) for one, other in everyone if one.eye != other.eye and one.eye[1] == other.eye[1]
    ]
    fellows = [(one, other) for one, other in everyone if one.eye != other.eye and one.eye[0] == other.eye[0]]
    some = random.Random(0).sample(strangers, min(STRANGERS, len(strangers)))
    for name, others in (("Two people's", some), ("Fellow eyes'", fellows)):
        matches = [fit(one.landmarks, other.landmarks)[1] for one, other in others]
        aligned = share(count >= FEWEST_MATCHES for count in matches)
        print(f"{name} pairs that align: {aligned}; at most {max(matches)} of {FEWEST_MATCHES} matches")

    judged = [pair for pair in pairs if pair.overlay and pair.good]
    print(f"Noise: {noise_of(judged)!r}. In use: {NOISE!r}.")
    report_marks(judged)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
