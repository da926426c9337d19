"""The report's plots and pictures, as data URLs."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from rimscreen_models.evaluation.figures import diagnosed, risks_at_own_prevalence
from rimscreen_models.evaluation.observations import Observation
from rimscreen_models.spagen import SpaGen
from rimscreen_models.views import View

INK, SECOND, THIRD = "#0b6e75", "#c4572b", "#6b7280"
SIDE = 220


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def plots_of(seen: Sequence[Observation], spagen: SpaGen) -> dict[str, str]:
    figures: dict[str, Figure] = {}

    def axes(title: str, across: str, up: str) -> Axes:
        figures[title] = Figure((3.7, 3.5), layout="constrained")
        made = figures[title].add_subplot(title=title, xlabel=across, ylabel=up)
        made.spines[["top", "right"]].set_visible(False)
        return made

    truth, said = diagnosed(seen)
    if 0 < truth.sum() < len(truth):
        risk = risks_at_own_prevalence(truth, said)
        roc = axes("ROC", "1 − specificity", "Sensitivity")
        roc.plot(*roc_curve(truth, risk)[:2], color=INK, label="Risk")
        roc.plot(*roc_curve(truth, [one.profile.vcdr for one in said])[:2], "--", color=SECOND, label="vCDR")
        roc.plot(*roc_curve(truth, [one.rds for one in said])[:2], ":", color=THIRD, label="RDS")
        roc.legend(frameon=False)
        observed, expected = calibration_curve(
            truth, risk, n_bins=min(8, 2 + len(truth) // 30), strategy="quantile"
        )
        calibration = axes("Calibration", "Risk, at this set's prevalence", "Share with glaucoma")
        calibration.plot([0, 1], [0, 1], ":", color=THIRD)
        calibration.plot(expected, observed, "o-", color=INK)
    if both := [(one.expert.profile, one.own.profile) for one in seen if one.expert and one.own]:
        measures = {
            "vCDR": [[profile.vcdr for profile in pair] for pair in both],
            "RDS": [[float(spagen.rds(profile.cdr, profile.cdar)) for profile in pair] for pair in both],
        }
        for name, pairs in measures.items():
            expert, own = np.transpose(pairs)
            agreement = axes(f"Bland–Altman, {name}", "Mean of the two", "Model − expert")
            agreement.scatter((expert + own) / 2, own - expert, 9, INK, alpha=0.6, linewidths=0)
            for spread, style in ((0, "-"), (1.96, "--"), (-1.96, "--")):
                agreement.axhline(
                    (own - expert).mean() + spread * (own - expert).std(), ls=style, color=SECOND, lw=1
                )
    return {title: _svg(figure) for title, figure in figures.items()}


def _svg(figure: Figure) -> str:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg")
    return _url("svg+xml", drawn.getvalue())


def picture_of(one: Observation) -> str:
    """The disc, with the experts' outlines in white and the model's in blue; the whole, if there is none."""
    picture = one.example.read_picture()
    drawings = [(one.expert, (255, 255, 255)), (one.own, (0, 90, 255))]
    view = View.around(np.array([(0, 0), picture.pixels.shape[1::-1]]))
    if one.own:
        view = View.of_disc(np.array((one.expert or one.own).outlines.disc) / picture.scale)
    shown = view.cut(picture.pixels, SIDE)
    for drawing, colour in drawings:
        for points in filter(None, (drawing.outlines.disc, drawing.outlines.cup) if drawing else ()):
            line = ((np.array(points) / picture.scale - (view.x, view.y)) / view.side + 0.5) * SIDE
            cv2.polylines(shown, [(line * 16).astype(np.int32)], True, colour, 1, cv2.LINE_AA, 4)
    return _url("jpeg", cv2.imencode(".jpg", shown[..., ::-1])[1].tobytes())
