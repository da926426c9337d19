"""Telling a worker's own fault from a photograph's: a fit worker can always read the sample."""

from collections.abc import Iterator
from contextlib import contextmanager

from rimscreen.core.programme import Programme
from rimscreen.intake.sample import SAMPLE
from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.pictures import decode


class Unfit(Exception):
    """The device or the model has failed. After a CUDA error, only a new process can use the card."""


def load_analyser(programme: Programme) -> Analyser:
    with _as_unfit("The model cannot be loaded"):
        analyser = Analyser(programme.bundle, programme.settings.device)
    check_fit(analyser)
    return analyser


def check_fit(analyser: Analyser) -> None:
    with _as_unfit("The model fails on the sample photograph"):
        reading = analyser.read(decode(SAMPLE.read_bytes()))
        if reading.disc:
            assess(analyser.bundle.fitted, reading, reading.disc.seen_eye)


@contextmanager
def _as_unfit(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # No patient's file is in hand, so the message can be shown.
        cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise Unfit(f"{what}: {cause}") from error
