"""Telling a worker's own fault from a photograph's: a fit worker can always read the sample."""

from collections.abc import Iterator
from contextlib import contextmanager

from rimscreen.core.programme import Programme
from rimscreen.intake.sample import SAMPLE
from rimscreen_models.analyser import Analyser
from rimscreen_models.assessment import assess
from rimscreen_models.pictures import decode
from rimscreen_models.results import Reading


class Unfit(Exception):
    """The device or the model has failed. After a CUDA error, only a new process can use the card."""


def load_analyser(programme: Programme) -> Analyser:
    with _as_unfit("The model cannot be loaded"):
        analyser = Analyser(programme.bundle, programme.settings.device)
    check_fit(analyser)
    return analyser


def check_fit(analyser: Analyser) -> None:
    with _as_unfit("The model fails on the sample photograph"):
        read_sample(analyser)


def read_sample(analyser: Analyser) -> Reading:
    """It is assessed too, so that a fault in the model's figures shows."""
    reading = analyser.read(decode(SAMPLE.read_bytes()))
    if reading.disc:
        assess(analyser.bundle.fitted, reading, reading.disc.seen_eye)
    return reading


def cause_of(error: Exception) -> str:
    """Only while no patient's file is in hand, since the message could quote it."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


@contextmanager
def _as_unfit(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unfit(f"{what}: {cause_of(error)}") from error
