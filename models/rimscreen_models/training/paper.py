"""EffUnet as published: the whole photograph, without its black border, at 512 px, and a softmax."""

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from rimscreen_models.evaluation.observations import overlaps
from rimscreen_models.tracing import mask_of
from rimscreen_models.training.loop import Course, fit
from rimscreen_models.training.rounds import Run
from rimscreen_models.training.specimens import Specimen
from rimscreen_models.views import Pixels

SIZE, EPOCHS, BATCH = 512, 200, 4
ENCODER = "tf_efficientnet_b1.ns_jft_in1k"


def without_border(pixels: Pixels) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect((pixels[..., 0] > 15).astype(np.uint8))
    return slice(y, y + height), slice(x, x + width)


def as_input(views: Pixels) -> Tensor:
    return (torch.from_numpy(views).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225


def _pairs(specimens: list[Specimen], split: str, size: int) -> tuple[Pixels, Pixels]:
    views, masks = [], []
    for one in specimens:
        if one.outlines and one.has_cup and one.example.split == split:
            field, mask = without_border(one.pixels), mask_of(one.outlines, *one.pixels.shape[1::-1])
            views.append(cv2.resize(one.pixels[field], (size, size), interpolation=cv2.INTER_AREA))
            masks.append(cv2.resize(mask[field], (size, size), interpolation=cv2.INTER_NEAREST_EXACT))
    if not views:
        raise ValueError(f"No {split} picture has a mask.")
    return np.stack(views), np.stack(masks)


def train_paper(
    specimens: list[Specimen], run: Run, encoder: str = ENCODER, size: int = SIZE
) -> dict[str, float]:
    """Train, and return the Dice on validation. The loss and optimiser are ours: the paper gives none."""
    (views, masks), (aside, truths) = (_pairs(specimens, split, size) for split in ("train", "validation"))
    machine = run.machine
    torch.manual_seed(run.seed)
    network = smp.Unet(f"tu-{encoder}", encoder_weights=run.pretrained or None, classes=3)

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        drawn, across = rng.integers(len(views), size=BATCH), slice(None, None, rng.choice([-1, 1]))
        with torch.autocast(machine.device, torch.bfloat16, enabled=machine.bfloat16):
            logits = network(as_input(views[drawn][:, :, across].copy()).to(machine.device)).float()
        wanted = torch.from_numpy(masks[drawn][:, :, across].copy()).long().to(machine.device)
        dice: Tensor = smp.losses.DiceLoss("multiclass")(logits, wanted)
        return functional.cross_entropy(logits, wanted) + dice

    steps = max(round(EPOCHS * len(views) / BATCH * run.length), 1)
    run.folder.mkdir(parents=True, exist_ok=True)
    course = Course(f"Paper, {encoder}", steps, 3e-3, run.seed)
    losses = fit(network, loss, course, machine, run.folder / f"paper-{encoder.replace('/', '-')}.pt")
    with torch.inference_mode():
        found = [network(as_input(view[None]))[0].argmax(0).numpy() for view in aside]
    scores = [overlaps(truth, mask) for truth, mask in zip(truths, found, strict=True)]
    tenth = max(steps // 10, 1)
    return {
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "steps": steps,
        "first_loss": float(np.mean(losses[:tenth])),
        "last_loss": float(np.mean(losses[-tenth:])),
        **{f"{part}_dice": float(np.mean([one[part].dice for one in scores])) for part in ("disc", "cup")},
    }
