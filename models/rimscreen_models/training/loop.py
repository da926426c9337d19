"""The training loop: seeded by step, so that a resumed run continues exactly."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from rimscreen_models.backends import check_device
from rimscreen_models.progress import counting
from rimscreen_models.training.lessons import Lesson

SAVE_EVERY = 100
ENCODER_SHARE = 0.2  # of the learning rate: the encoder starts from ImageNet
Loss = Callable[[nn.Module, Generator], Tensor]


@dataclass(frozen=True)
class Machine:
    device: str = "cpu"
    bfloat16: bool = False

    def __post_init__(self) -> None:
        check_device(self.device)


@dataclass(frozen=True)
class Course:
    name: str
    steps: int
    rate: float
    seed: int
    frozen: tuple[str, ...] = ()


def lesson_loss(lesson: Callable[[Generator], Lesson], batch: int, machine: Machine) -> Loss:
    def loss(network: nn.Module, rng: Generator) -> Tensor:
        views, maps, weights, answers = (
            torch.from_numpy(np.array(column, np.float32)).to(machine.device)
            for column in zip(*(lesson(rng) for _ in range(batch)), strict=True)
        )
        with torch.autocast(machine.device, torch.bfloat16, enabled=machine.bfloat16):
            map_logits, logits = network(views)
        said = functional.binary_cross_entropy_with_logits(logits.float(), answers[..., 0], answers[..., 1])
        return _outline_loss(map_logits.float(), maps, weights).mean() + 3 * said

    return loss


def _outline_loss(logits: Tensor, maps: Tensor, weights: Tensor) -> Tensor:
    chances = logits.sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, reduction="none").mean((2, 3))
    dice = (2 * (chances * maps).sum((2, 3)) + 1) / ((chances.square() + maps.square()).sum((2, 3)) + 1)
    loss = (2 * weights * (entropy + 1 - dice)).mean(1)
    if maps.shape[1] == 2:  # vCDR is what graders read, so its error is a loss of its own
        found, true = (planes.amax(3).sum(2) + 1e-3 for planes in (chances, maps))
        loss = loss + 0.7 * weights[:, 1] * (found[:, 1] / found[:, 0] - true[:, 1] / true[:, 0]).abs()
    return loss


def fit(network: nn.Module, loss: Loss, course: Course, machine: Machine, checkpoint: Path) -> list[float]:
    """Train in place, ending on a moving average of the weights. Returns each step's loss."""
    network.to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = copy.deepcopy(network)
    groups = [
        [weight for name, weight in network.named_parameters() if name.startswith("encoder.") == wanted]
        for wanted in (True, False)
    ]
    optimiser = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.02, fused=True)
    parts: dict[str, nn.Module | torch.optim.Optimizer]
    parts = {"network": network, "average": average, "optimiser": optimiser}
    losses: list[float] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=machine.device)
        if saved["course"] != repr(course):
            raise ValueError(f"{checkpoint} was made with other options. Repeat them, or use another --run.")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        losses = saved["losses"]

    _quicken(network)
    network.train()
    for name in course.frozen:
        network.get_submodule(name).eval().requires_grad_(False)
    for step in counting(range(len(losses), course.steps), course.name):
        rng = np.random.default_rng([course.seed, *course.name.encode(), step])
        torch.manual_seed(int(rng.integers(2**31)))
        done = (step + 1) / course.steps
        rate = course.rate * min(done / 0.06, 0.02 + 0.49 * (1 + np.cos(np.pi * done)))
        for group, share in zip(optimiser.param_groups, (ENCODER_SHARE, 1), strict=True):
            group["lr"] = float(rate * share)
        optimiser.zero_grad()
        value = loss(network, rng)
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        optimiser.step()
        losses.append(value.item())
        if step % 4 == 3 or done == 1:
            _blend(average, network, min(1.0, 40 / (step + 1)))
        if (step + 1) % SAVE_EVERY == 0 or done == 1:
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**state, "losses": losses, "course": repr(course)}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    network.load_state_dict(average.state_dict())
    network.eval().cpu()
    return losses


def _blend(average: nn.Module, network: nn.Module, share: float) -> None:
    for kept, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(new, share)


class _FullPrecision(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def _quicken(network: nn.Module) -> None:
    """On a CPU, two kinds of depthwise gradient take half of each step. Spare them."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.weight.requires_grad_(layer.kernel_size[0] < 5)
            if layer.stride[0] > 1:
                layer.__class__ = _FullPrecision
