"""`rimscreen evaluate`: the figures as JSON, and one HTML page with plots and the worst cases."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from rimscreen_models.analyser import Analyser
from rimscreen_models.evaluation.ablations import spagen_ablation, ssgl_ablation
from rimscreen_models.evaluation.figures import figures_of
from rimscreen_models.evaluation.observations import Observation, observe_all
from rimscreen_models.evaluation.plots import picture_of, plots_of
from rimscreen_models.evaluation.statistics import Estimate
from rimscreen_models.sets import Example

WORST = 6
FITTED_ON = {"test": ("train", "validation"), "validation": ("train",)}


def evaluate(
    analyser: Analyser, examples: Sequence[Example], split: str, out: Path, ablate: bool
) -> dict[str, Any]:
    chosen = [example for example in examples if split in ("all", example.split)]
    if not chosen:
        raise ValueError(f"No picture is in the {split} split. To use every picture, give --split all.")
    out.mkdir(parents=True, exist_ok=True)
    fitted = analyser.bundle.fitted
    sets, drawn = {}, {}
    for folder in dict.fromkeys(example.folder for example in chosen):
        seen = observe_all(analyser, [example for example in chosen if example.folder == folder], folder.name)
        known = [one for one in examples if one.folder == folder and one.split in FITTED_ON.get(split, ())]
        train = observe_all(analyser, known if ablate else [], f"{folder.name}, for the ablations")
        sets[folder.name] = {
            "pictures": len(seen),
            "figures": figures_of(seen),
            "spagen_ablation": spagen_ablation(train, seen),
            "ssgl_ablation": ssgl_ablation(train, seen, fitted.ssgl),
        }
        drawn[folder.name] = {"plots": plots_of(seen, fitted.spagen), "worst": _worst(seen)}
    report = {"model": analyser.bundle.version, "split": split, "sets": sets}
    (out / "evaluation.json").write_text(json.dumps(_plain(report), indent=1) + "\n", encoding="utf-8")
    pages = Environment(loader=PackageLoader(__package__ or "", "."), autoescape=True)
    pages.filters["figure"] = written
    page = pages.get_template("report.html").render(**report, drawn=drawn)
    (out / "evaluation.html").write_text(page, encoding="utf-8")
    return report


def written(figure: Estimate | float | None) -> str:
    if isinstance(figure, Estimate):
        return f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f})"
    return "" if figure is None else f"{figure:.3f}"


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value._asdict() if isinstance(value, Estimate) else value


def _worst(seen: Sequence[Observation]) -> dict[str, list[tuple[str, str, str]]]:
    """Under each heading: a file's name, a caption and a picture."""
    outlined = [
        ({part: each.dice for part, each in one.overlaps.items()}, one) for one in seen if one.overlaps
    ]
    by_risk = sorted(((one.assessment.risk, one) for one in seen if one.assessment), key=lambda pair: pair[0])
    cases = {
        "Worst outlines": [
            (one, "Dice: " + ", ".join(f"{part} {dice:.2f}" for part, dice in dices.items()))
            for dices, one in sorted(outlined, key=lambda row: sum(row[0].values()))
        ],
        "Glaucoma with the lowest risk": [
            (one, f"Risk {risk:.1%}") for risk, one in by_risk if one.example.annotation.glaucoma == 1
        ],
        "Healthy with the highest risk": [
            (one, f"Risk {risk:.1%}")
            for risk, one in reversed(by_risk)
            if one.example.annotation.glaucoma == 0
        ],
        "Ungradable": [(one, one.reading.reason) for one in seen if one.reading.reason],
    }
    return {
        heading: [(one.example.annotation.file, caption, picture_of(one)) for one, caption in found[:WORST]]
        for heading, found in cases.items()
        if found
    }
