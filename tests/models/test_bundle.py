from pathlib import Path
from typing import get_args

from PIL import Image
from pydantic import BaseModel

from rimscreen_models.bundle import VERSIONED, Bundle, Fitted
from rimscreen_models.risk import RiskModel
from rimscreen_models.scorer import Scorer

FORMAT_1 = (Path(__file__).parent / "format-1.json").read_text()
VERSION = "effunet-spagen-1-2aa18271"


def test_a_released_model_keeps_its_version_through_json():
    fitted = Fitted.model_validate_json(FORMAT_1)
    assert fitted.version == VERSION
    assert Fitted.model_validate_json(fitted.model_dump_json()).version == VERSION


def test_a_new_field_moves_no_version():
    class LaterRisk(RiskModel):
        margin: float = 0.5

    class Later(Fitted):
        risk: LaterRisk
        camera: str = "any"

    assert Later.model_validate_json(FORMAT_1).version == VERSION


def test_every_figure_is_in_the_version():
    def fields(kind):
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return {name: fields(field.annotation) for name, field in kind.model_fields.items()}
        nested = [found for found in map(fields, get_args(kind)) if found is not True]
        return {"__all__": nested[0]} if nested else True

    assert fields(Fitted) == VERSIONED
    fitted = Fitted.model_validate_json(FORMAT_1)
    assert fitted.model_copy(update={"risk": fitted.risk.model_copy(update={"high": 9.0})}).version != VERSION


def test_a_bundle_of_format_1_still_scores(bundle, retina, tmp_path):
    bundle.copy_files(tmp_path)
    (tmp_path / "wide.onnx").unlink()
    old = Bundle.seal(tmp_path, Fitted.model_validate_json(FORMAT_1))
    Image.fromarray(retina).save(tmp_path / "eye.bmp")

    said = Scorer(old.folder).score(tmp_path / "eye.bmp").assessment
    assert (said.suggestion, said.band, "wide" in said.contributions) == ("no_refer", None, False)
