"""What a `Change` did, in ids alone."""

from pydantic import BaseModel

from rimscreen.records.tables.studies import EyeSource, Placement
from rimscreen_models.results import Eye


class Move(BaseModel):
    photograph_id: int
    to_study_id: int
    # Where it was. A file that was held was nowhere.
    from_study_id: int | None = None
    eye: Eye | None = None
    eye_source: EyeSource | None = None

    @classmethod
    def of(cls, photograph_id: int, old: Placement | None, to_study_id: int) -> "Move":
        move = cls(photograph_id=photograph_id, to_study_id=to_study_id)
        if old:
            move.from_study_id, move.eye, move.eye_source = old.study_id, old.eye, old.eye_source
        return move


class Moves(BaseModel):
    photographs: list[Move] = []
    referred_study_ids: list[int] = []  # those that a referral was carried to
    follow_ups: dict[int, int] = {}  # the study that each referral or recall came from, if it went along
    # For a merge: the patient who was kept, and the studies that went to them whole.
    into_patient_id: int | None = None
    study_ids: list[int] = []
    filled: dict[int, list[str]] = {}  # the columns that each patient gained from a file or a merged record
