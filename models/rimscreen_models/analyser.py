"""A picture in, a reading out."""

from collections.abc import Sequence

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from rimscreen_models.backends import load_networks
from rimscreen_models.bundle import Bundle
from rimscreen_models.gate import quality_of, reason_ungradable
from rimscreen_models.pictures import Picture
from rimscreen_models.results import Disc, Eye, Reading
from rimscreen_models.sighting import Sighting, sight, sigmoid
from rimscreen_models.ssgl import Penalties, References, patch_of


class Analyser:
    """Holds the networks. Make it after any fork. On a CPU, each call uses one core."""

    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        bundle.verify()
        cv2.setNumThreads(1)
        threadpool_limits(1, "blas")
        self.bundle = bundle
        self.networks = load_networks(bundle.folder, device)
        self.references = References.load(bundle.folder / "ssgl.npz")

    def read(self, picture: Picture) -> Reading:
        return self.read_all([picture])[0]

    def read_all(self, pictures: Sequence[Picture]) -> list[Reading]:
        """Several at once, which a GPU runs as one batch."""
        sightings = sight(self.networks, [picture.pixels for picture in pictures]) if pictures else []
        return [self._reading(*pair) for pair in zip(pictures, sightings, strict=True)]

    def _reading(self, picture: Picture, sighting: Sighting) -> Reading:
        reason = reason_ungradable(sighting)
        return Reading(
            model=self.bundle.version,
            width=picture.width,
            height=picture.height,
            quality=quality_of(sighting, gradable=reason is None),
            disc=None
            if reason
            else disc_of(sighting, self.references, self.bundle.fitted.ssgl, picture.scale),
            reason=reason,
        )


def seen_eye(sighting: Sighting) -> tuple[Eye, float]:
    """The eye and our confidence, from where the macula lies and which way the vessels lean."""
    logit = sighting.right_eye + (sighting.look.right_eye if sighting.look else 0)
    return "R" if logit > 0 else "L", float(sigmoid(abs(logit) / 2))


def disc_of(
    sighting: Sighting, references: References, penalties: Penalties, scale: tuple[float, float] = (1, 1)
) -> Disc:
    look = sighting.look
    assert look and look.outlines
    eye, confidence = seen_eye(sighting)
    return Disc(
        outlines=look.outlines.scaled(*scale),
        seen_eye=eye,
        seen_eye_confidence=confidence,
        appearance=look.glaucoma,
        ssgl_vcdr=references.estimate(
            patch_of(sighting.pixels, np.array(look.outlines.disc), eye), penalties
        ),
    )
