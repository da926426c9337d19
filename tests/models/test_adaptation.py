import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rimscreen_models.adaptation import Diagnosed, adapt
from rimscreen_models.assessment import assess
from rimscreen_models.bundle import Fitted
from rimscreen_models.commands import app
from rimscreen_models.evaluation.statistics import area
from rimscreen_models.results import Disc, Reading
from rimscreen_models.scorer import Scorer
from rimscreen_models.sets import read_sets
from tests.models.shapes import ellipse, outlines

FORMAT_1 = Fitted.model_validate_json((Path(__file__).parent / "format-1.json").read_text())
MODEL = FORMAT_1.model_copy(update={"format": 2})
OUTLINES = outlines(ellipse(100, 100), ellipse(55, 55))


def clinic(seed, sign=0.0, patients=100, each=2, dull=0.0, other_sign=0.0):
    """The model half sees the disease. The signs say how plainly two of the features show it."""
    rng, found = np.random.default_rng(seed), []
    for patient in range(patients):
        glaucoma, own = patient % 2, rng.normal(size=25)
        for _ in range(each):
            appearance, *features = own + rng.normal(0, 0.1, 25)
            features[0] += sign * glaucoma
            features[1] += other_sign * glaucoma
            disc = Disc(
                outlines=OUTLINES,
                seen_eye="R",
                seen_eye_confidence=1,
                appearance=2 * (appearance + 1.2 * glaucoma - 1),
                ssgl_vcdr=None,
                features=[value + 3 for value in features],
            )
            quality = rng.uniform(0.5, 0.9) - dull * glaucoma
            reading = Reading(model="any", width=400, height=300, quality=quality, disc=disc, reason=None)
            found.append(Diagnosed(f"p{patient}", bool(glaucoma), reading))
    return found


def judged(fitted, eyes):
    said = [assess(fitted, one.reading, "R") for one in eyes]
    caught = [one.suggestion == "refer" for one, eye in zip(said, eyes, strict=True) if eye.glaucoma]
    return area([eye.glaucoma for eye in eyes], [one.risk for one in said]), np.mean(caught)


def test_what_is_learnt_holds_for_other_patients():
    done, others = adapt(MODEL, clinic(0, sign=2.5)), clinic(1, sign=2.5, patients=300, each=1)
    fitted = Fitted.model_validate_json(done.fitted.model_dump_json())
    auroc, sensitivity = judged(fitted, others)
    assert auroc > judged(MODEL, others)[0] + 0.1
    assert auroc == pytest.approx(done.after.auroc, abs=0.04)
    assert sensitivity == pytest.approx(0.9, abs=0.08)
    assert (fitted.digests, fitted.spagen, done.warning) == (MODEL.digests, MODEL.spagen, None)
    assert fitted.version != MODEL.version


def test_knowing_a_patient_again_is_no_gain():
    done = adapt(MODEL, clinic(2, patients=40, each=5))
    assert done.fitted is None
    assert done.after.auroc < done.before.auroc + 0.02


def test_an_adapted_model_learns_more():
    first = adapt(MODEL, clinic(0, sign=2.5, each=1)).fitted
    second = adapt(first, clinic(3, sign=1, each=1, other_sign=2.5))
    others = clinic(4, sign=1, patients=200, each=1, other_sign=2.5)
    auroc, sensitivity = judged(second.fitted, others)
    assert auroc > judged(first, others)[0] + 0.08
    assert 0.8 < sensitivity < 1


def test_quality_that_tells_the_diagnosis_is_pointed_out():
    assert "quality alone" in adapt(MODEL, clinic(0, patients=40, dull=0.3)).warning


def test_what_cannot_be_adapted_is_named():
    eyes = clinic(0, sign=2.5, patients=40)
    with pytest.raises(ValueError, match="1 means glaucoma"):
        adapt(MODEL, [one._replace(glaucoma=not one.glaucoma) for one in eyes])
    with pytest.raises(ValueError, match="10 patients with glaucoma and 10 without"):
        adapt(MODEL, eyes[:40])
    with pytest.raises(ValueError, match="no wide network"):
        adapt(FORMAT_1, eyes)


def test_the_command_writes_a_bundle_only_for_a_real_gain(shared_data, tmp_path):
    def first(name, glaucoma, count):
        return [one.path for one in read_sets([shared_data / name]) if one.annotation.glaucoma == glaucoma][
            :count
        ]

    def run(name, cases, healthy):
        (tmp_path / name / "images").mkdir(parents=True)
        rows = ["file,patient,glaucoma"]
        for number, path in enumerate(cases + healthy):
            shutil.copyfile(path, tmp_path / name / "images" / f"{number}.jpg")
            rows.append(f"{number}.jpg,{number},{int(path in cases)}")
        (tmp_path / name / "labels.csv").write_text("\n".join(rows))
        return CliRunner().invoke(app, ["adapt", str(tmp_path / name), "--out", str(tmp_path / name / "out")])

    cases, healthy = first("refuge", 1, 24), first("refuge", 0, 24)
    known = run("known", cases, healthy)
    assert (known.exit_code, (tmp_path / "known" / "out").exists()) == (1, False)
    assert "no sure gain" in known.output

    # Another camera's healthy eyes stand in for a kind of case that the model has never been shown.
    unknown = first("refuge-zeiss", 0, 24)
    new = run("new", cases + unknown, healthy)
    assert new.exit_code == 0, new.output
    assert Scorer(tmp_path / "new" / "out").score(unknown[0]).assessment.contributions["local"] > 0
