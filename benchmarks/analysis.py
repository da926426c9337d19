"""Time the whole analysis beside the paper's pipeline, then `rimscreen score` as users run it.

.venv/bin/python benchmarks/analysis.py FOLDER_OF_CAMERA_FILES [cuda]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

from rimscreen_models.scorer import Scorer
from rimscreen_models.training.paper import SIZE, as_input, without_border

COMMAND = Path(sys.executable).with_name("rimscreen")


def paper_pipeline(device: str) -> Callable[[Path], object]:
    network = smp.Unet("efficientnet-b1", encoder_weights=None, classes=3).eval().to(device)

    @torch.inference_mode()
    def segment(path: Path) -> object:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        view = np.asarray(cv2.resize(pixels[without_border(pixels)], (SIZE, SIZE)), np.uint8)
        return network(as_input(view[None]).contiguous().to(device)).argmax(1).cpu()

    return segment


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def side_by_side(files: list[Path], device: str) -> None:
    torch.set_num_threads(1)
    pipelines = (paper_pipeline(device), Scorer(device=device).score)
    times = [[[seconds(pipeline, file) for pipeline in pipelines] for file in files] for _ in range(4)]
    paper, ours = np.median(times[1:], axis=0).mean(axis=0) * 1000  # the first pass warms both up
    print(f"One core: paper {paper:.0f} ms, Rimscreen {ours:.1f} ms, {paper / ours:.1f} times as fast")


def beside_the_cpu(files: list[Path], device: str) -> None:
    scorers = Scorer(), Scorer(device=device)
    pairs = [[scorer.score(file).assessment for scorer in scorers] for file in files]
    gap = max(abs(ours.profile.vcdr - cpu.profile.vcdr) for cpu, ours in pairs if cpu)
    print(f"vCDR is at most {gap:.4f} from the CPU's")


def score(*arguments: object) -> None:
    subprocess.run([COMMAND, "score", *map(str, arguments)], check=True, capture_output=True)


def through_the_command(files: list[Path], count: int = 1000) -> None:
    print(
        f"Cold start, one photograph: {statistics.median(seconds(score, file) for file in files[:5]):.2f} s"
    )
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            shutil.copyfile(files[number % len(files)], Path(folder, f"{number}.jpg"))
        for jobs in sorted({1, os.cpu_count() or 1}):
            rate = count / seconds(score, folder, "--jobs", jobs)
            print(f"score --jobs {jobs}: {rate:.1f} photographs a second")


if __name__ == "__main__":
    photographs = sorted(Path(sys.argv[1]).iterdir())
    device = sys.argv[2] if len(sys.argv) > 2 else "cpu"
    side_by_side(photographs, device)
    if device == "cpu":
        through_the_command(photographs)
    else:
        beside_the_cpu(photographs, device)
