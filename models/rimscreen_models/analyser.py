"""A picture in, a reading out."""

import copy
from collections.abc import Sequence

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from rimscreen_models.backends import load_networks
from rimscreen_models.bundle import Bundle, Fitted
from rimscreen_models.export_faults import CODES, fault_of_export
from rimscreen_models.gate import quality_of, reason_ungradable
from rimscreen_models.inspection import Inspection, inspect, sigmoid
from rimscreen_models.pictures import Picture
from rimscreen_models.results import Disc, Eye, Reading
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

    def refitted(self, fitted: Fitted) -> "Analyser":
        """For a version that has the same files and other figures. It shares the networks."""
        other = copy.copy(self)
        other.bundle = Bundle(self.bundle.folder, fitted.version, fitted)
        return other

    def read(self, picture: Picture) -> Reading:
        return self.read_all([picture])[0]

    def read_all(self, pictures: Sequence[Picture]) -> list[Reading]:
        """Several at once, which a GPU runs as one batch."""
        inspections = inspect(self.networks, [picture.pixels for picture in pictures]) if pictures else []
        return [self._reading(*pair) for pair in zip(pictures, inspections, strict=True)]

    def _reading(self, picture: Picture, inspection: Inspection) -> Reading:
        reason = reason_ungradable(inspection)
        reason = fault_of_export(self.networks, inspection, gradable=reason is None) or reason
        return Reading(
            model=self.bundle.version,
            width=picture.width,
            height=picture.height,
            quality=quality_of(inspection, gradable=reason is None),
            disc=None
            if reason
            else disc_of(inspection, self.references, self.bundle.fitted.ssgl, picture.scale),
            reason=reason,
            export_fault=CODES.get(reason),
        )


def seen_eye(inspection: Inspection) -> tuple[Eye, float]:
    """The eye and our confidence, from where the macula lies and which way the vessels lean."""
    logit = inspection.right_eye + (inspection.look.right_eye if inspection.look else 0)
    return "R" if logit > 0 else "L", float(sigmoid(abs(logit) / 2))


def disc_of(
    inspection: Inspection, references: References, penalties: Penalties, scale: tuple[float, float] = (1, 1)
) -> Disc:
    look = inspection.look
    assert look and look.outlines
    eye, confidence = seen_eye(inspection)
    return Disc(
        outlines=look.outlines.scaled(*scale),
        seen_eye=eye,
        seen_eye_confidence=confidence,
        appearance=look.glaucoma,
        ssgl_vcdr=references.estimate(
            patch_of(inspection.pixels, np.array(look.outlines.disc), eye), penalties
        ),
        wide=inspection.wide,
        features=None if inspection.features is None else inspection.features.astype(float).round(2).tolist(),
    )
