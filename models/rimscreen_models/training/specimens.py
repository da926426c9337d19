"""Training pictures held in memory, and how often each is drawn."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rimscreen_models.results import Eye, Outlines
from rimscreen_models.sets import Example
from rimscreen_models.tracing import CUP, RIM, mask_of, outlines_of
from rimscreen_models.views import Floats, Pixels, View, find_field


@dataclass(frozen=True)
class Specimen:
    """An example, decoded. Its outlines, in `pixels`' coordinates, are an expert's or the model's."""

    example: Example
    pixels: Pixels
    field: View
    eye: Eye | None
    outlines: Outlines | None
    by_expert: bool
    has_cup: bool = True  # False where the expert drew the disc alone

    @property
    def key(self) -> str:
        return f"{self.example.set_name}/{self.example.annotation.file}"

    @property
    def disc(self) -> Floats:
        assert self.outlines
        return np.array(self.outlines.disc)

    def maps(self, view: View, size: int, turn: Floats) -> Floats:
        """The disc and the cup as that view sees them, (2, size, size), with soft edges."""
        assert self.outlines
        fine = 2 * size

        def seen(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
            moved = (np.reshape(points, (-1, 2)) - (view.x, view.y)) @ np.linalg.inv(turn).T
            return [(x, y) for x, y in (moved / view.side + 0.5) * fine]

        outlines = Outlines.model_construct(disc=seen(self.outlines.disc), cup=seen(self.outlines.cup))
        mask = mask_of(outlines, fine, fine)
        planes = np.stack([mask >= RIM, mask >= CUP]).astype(np.float32)
        rows = planes[:, ::2] + planes[:, 1::2]
        return np.asarray((rows[..., ::2] + rows[..., 1::2]) / 4)


def load(example: Example) -> Specimen:
    picture = example.read_picture()
    outlines = None
    if (mask := example.read_mask(picture)) is not None:
        traced = outlines_of(mask)
        outlines = traced and traced.scaled(*(1 / scale for scale in picture.scale))
    field = find_field(picture.pixels)
    view = View.around(np.array([(0, 0), picture.pixels.shape[1::-1]]) if field is None else field)
    eye, by_expert = example.annotation.eye, outlines is not None
    return Specimen(example, picture.pixels, view, eye, outlines, by_expert, not example.is_disc_only)


class Urn:
    """Draws specimens so that no set swamps the rest, and no set's prevalence can be learnt."""

    def __init__(self, specimens: list[Specimen], unoutlined_share: float) -> None:
        self.specimens = specimens
        sets = Counter(one.example.set_name for one in specimens)
        classes = Counter((one.example.set_name, one.example.annotation.glaucoma) for one in specimens)
        chances, self.class_weights = [], []
        for one in specimens:
            name, glaucoma = one.example.set_name, one.example.annotation.glaucoma
            diagnosed = classes[name, 0] + classes[name, 1]
            natural = 0.5 if glaucoma is None else classes[name, glaucoma] / diagnosed
            # Drawing cases half the time would teach large cups, so the loss makes up part of the balance.
            drawn = (2 * natural + 0.5) / 3
            chances.append(drawn / natural / sets[name] ** 0.5 * (1 if one.by_expert else unoutlined_share))
            self.class_weights.append(0.5 / drawn if glaucoma is not None and natural < 1 else 0.0)
        self.limits = np.cumsum(chances) / np.sum(chances)

    def draw(self, rng: Generator) -> tuple[Specimen, float]:
        """A specimen, and the weight of its diagnosis in the loss."""
        index = int(np.searchsorted(self.limits[:-1], rng.random()))
        return self.specimens[index], self.class_weights[index]
