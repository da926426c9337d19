"""Running the networks: ONNX Runtime on a CPU, PyTorch on CUDA."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rimscreen_models.views import Floats, Pixels

Network = Callable[[Pixels], tuple[Floats, Floats]]  # views in; maps or features, and three logits out


class Networks(NamedTuple):
    locator: Network
    effunet: Network
    wide: Network | None = None


def check_device(device: str) -> None:
    if device not in ("cpu", "cuda"):
        raise ValueError(f"The device must be cpu or cuda, not {device}.")
    if device == "cuda":
        if not find_spec("torch"):
            raise ValueError("CUDA needs PyTorch. Install Rimscreen with its train extra.")
        import torch

        if not torch.cuda.is_available():
            raise ValueError("CUDA was asked for, but PyTorch finds no CUDA device here.")


def load_networks(folder: Path, device: str = "cpu") -> Networks:
    check_device(device)
    return networks_in(
        folder, onnx_network if device == "cpu" else partial(torch_network, device=device, half=True)
    )


def networks_in(folder: Path, load: Callable[[Path], Network]) -> Networks:
    locator, effunet, wide = (folder / f"{name}.onnx" for name in Networks._fields)
    return Networks(load(locator), load(effunet), load(wide) if wide.exists() else None)


def onnx_network(path: Path) -> Network:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report its use to its maker
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a photograph to each core beats all cores on one photograph
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(views: Pixels) -> tuple[Floats, Floats]:
        outputs = [session.run(None, {"views": view[None].astype(np.float32)}) for view in views]
        maps, logits = map(np.concatenate, zip(*outputs, strict=True))
        return maps, logits

    return run


def torch_network(path: Path, device: str, half: bool = False) -> Network:
    import torch

    from rimscreen_models.training.weights import read_network

    network = read_network(path).to(device)

    def run(views: Pixels) -> tuple[Floats, Floats]:
        with torch.inference_mode(), torch.autocast(device, torch.float16, enabled=half):
            maps, logits = network(torch.from_numpy(views).to(device).float())
        return maps.float().cpu().numpy(), logits.float().cpu().numpy()

    return run
