"""What a `Change` did, in ids, codes and days alone."""

from datetime import date, datetime

from pydantic import BaseModel

from rimscreen.records.tables.decisions import ReferralReason
from rimscreen.records.tables.follow_up import FollowUpState, Priority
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


class Referral(BaseModel, from_attributes=True):
    """As a change found it."""

    id: int
    study_id: int
    reason: ReferralReason
    priority: Priority
    state: FollowUpState
    since: datetime
    sent_on: date | None
    due_at: datetime | None
    attended_on: date | None = None
    reasons: list[ReferralReason] = []  # all that its result had


class Moves(BaseModel):
    photographs: list[Move] = []
    referred_study_ids: list[int] = []  # those that a referral was carried to
    follow_ups: dict[int, int] = {}  # the study that each referral or recall came from, if it went along
    referrals: list[Referral] = []  # of the studies that photographs left or joined
    withdrawn: list[int] = []  # those of them that the change ended, as being in the wrong name
    # The study that each entry of clinical data came from; none if it came with a held file.
    examinations: dict[int, int | None] = {}
    clinical_stays: list[int] = []  # studies that keep theirs, though their last photograph leaves
    unphotographed: dict[int, int] = {}  # the study that each was emptied into, with no photograph to move
    # For a merge: the patient who was kept, and the studies that went to them whole.
    into_patient_id: int | None = None
    study_ids: list[int] = []
    filled: dict[int, list[str]] = {}  # the columns that each patient gained from a file or a merged record
