from datetime import datetime
from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint, false, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table, partial_index
from rimscreen.records.tables.studies import Outcome
from rimscreen_models.results import Eye

ProtocolName = Literal["double", "single", "triage", "silent"]
Verdict = Literal["refer", "no_refer", "ungradable", "absent"]
Reason = Literal["blurred", "exposure", "media_opacity", "artefact", "disc_not_shown", "other", "missing"]
Finding = Literal[
    "rim_thinning_superior",
    "rim_thinning_inferior",
    "nerve_fibre_defect_superior",
    "nerve_fibre_defect_inferior",
    "circumlinear_baring",
    "nasalised_vessels",
    "disc_haemorrhage",
    "laminar_dots",
    "large_cup",
]
Stage = Literal["primary", "secondary", "arbitration"]
Progress = Literal["primary", "secondary", "arbitration", "closed", "stale"]
# released: given back, or its lease passed to another. stale: its round was replaced.
ReviewState = Literal["open", "graded", "skipped", "released", "stale"]
Cause = Literal["urgent", "incidental", "disc_haemorrhage", "late_referral", "referral_stands"]


class Protocol(Table):
    """The settings for grading. A change adds a row, and the latest is in force."""

    __tablename__ = "protocols"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[ProtocolName]
    sample_rate: Mapped[float]
    model_first: Mapped[bool]
    triage_risk: Mapped[float]
    deadline_days: Mapped[int]
    pressure_limit: Mapped[float] = mapped_column(server_default="24")


class Grading(Table):
    """Where one round stands on the pathway. Lock its study before changing it."""

    __tablename__ = "gradings"
    __table_args__ = (
        UniqueConstraint("study_id", "round_number"),
        Index(None, "waits", "urgent", "turn_at"),
        Index(None, "waits", "due_at"),
        Index(None, "stage", "turn_at"),
        partial_index("look_back_id", "waits", where="look_back_id IS NOT NULL"),
    )

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    round_number: Mapped[int]
    analysis_ids: Mapped[list[int]]  # the latest when the round started
    protocol: Mapped[ProtocolName]
    model_first: Mapped[bool]
    stage: Mapped[Progress]
    waits: Mapped[bool]  # until it is closed or stale
    closed_at: Mapped[datetime | None]

    doubtful: Mapped[bool]  # it gets a second reading whatever the primary says
    # A trainee gave the primary, so it is read again even under single grading.
    supervised: Mapped[bool] = mapped_column(default=False, server_default=false())
    sample_rate: Mapped[float]
    sampled: Mapped[bool]
    first_chance: Mapped[float]  # of being graded at all; under 1 only where triage could close it
    second_chance: Mapped[float | None]  # of a second reading; known once it is graded or closed

    urgent: Mapped[bool]
    due_at: Mapped[datetime]
    turn_at: Mapped[datetime]  # its place in the queue
    leased_until: Mapped[datetime | None]  # by its one open review

    look_back_id: Mapped[int | None] = mapped_column(ForeignKey("look_backs.id"))
    barred_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))  # whose work it looks back on


class Review(Table):
    """A grader's lease on a study."""

    __tablename__ = "reviews"
    __table_args__ = (
        Index(
            "uq_reviews_open",
            "grading_id",
            unique=True,
            sqlite_where=text("state = 'open'"),
            postgresql_where=text("state = 'open'"),
        ),
        Index(None, "grading_id", "grader_id"),
        Index(None, "grader_id", "ended_at"),
    )

    grading_id: Mapped[int] = mapped_column(ForeignKey("gradings.id"))
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    grader_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    stage: Mapped[Stage]
    state: Mapped[ReviewState] = mapped_column(default="open")
    ended_at: Mapped[datetime | None]
    model_first: Mapped[bool]
    assisted: Mapped[bool]  # the grader had seen the model's answer before giving their own
    impression: Mapped[dict[str, Any] | None]  # a verdict for each eye
    impression_seconds: Mapped[float | None]

    grading: Mapped[Grading] = relationship()

    @property
    def unmasked(self) -> bool:
        answered = self.model_first or self.impression is not None or self.state == "graded"
        return answered and self.grading.protocol != "silent"


class Draft(Table):
    """What is entered so far in an open review. It is deleted when the review ends."""

    __tablename__ = "drafts"

    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), unique=True)
    entry: Mapped[dict[str, Any]]

    review: Mapped[Review] = relationship()


class EyeGrade(Table):
    """Every grade has two: an eye with no photograph is ungradable, for the reason `missing`."""

    __tablename__ = "eye_grades"
    __table_args__ = (UniqueConstraint("grade_id", "eye"),)

    grade_id: Mapped[int] = mapped_column(ForeignKey("grades.id"))
    eye: Mapped[Eye]
    impression: Mapped[Verdict | None]
    verdict: Mapped[Verdict]
    reason: Mapped[Reason | None]
    findings: Mapped[list[Finding]] = mapped_column(JSON)


class Grade(Table):
    """Never changed, but for the erasure of its free text. An amendment adds another."""

    __tablename__ = "grades"
    __table_args__ = (Index(None, "grading_id", "grader_id"),)

    grading_id: Mapped[int] = mapped_column(ForeignKey("gradings.id"))
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    review_id: Mapped[int | None] = mapped_column(ForeignKey("reviews.id"), unique=True)
    grader_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    stage: Mapped[Literal["primary", "secondary", "arbitration", "amendment"]]
    outcome: Mapped[Outcome]  # what this grade alone would give
    analysis_ids: Mapped[list[int]]  # the latest when it was given
    assisted: Mapped[bool]
    urgent: Mapped[bool] = mapped_column(default=False)
    review_months: Mapped[int | None]  # an early review
    note: Mapped[str | None]  # an incidental finding, or the reason for an amendment
    impression_seconds: Mapped[float | None]
    seconds: Mapped[float | None]

    eyes: Mapped[list[EyeGrade]] = relationship(lazy="selectin", order_by=EyeGrade.id)
    grader: Mapped[User] = relationship(lazy="joined")

    @property
    def verdicts(self) -> dict[Eye, Verdict]:
        return {one.eye: one.verdict for one in self.eyes}


class FlagEye(Table):
    """What the grader had entered for one eye when they raised a flag."""

    __tablename__ = "flag_eyes"
    __table_args__ = (UniqueConstraint("flag_id", "eye"),)

    flag_id: Mapped[int] = mapped_column(ForeignKey("flags.id"))
    eye: Mapped[Eye]
    verdict: Mapped[Verdict | None]
    reason: Mapped[Reason | None]
    findings: Mapped[list[Finding]] = mapped_column(JSON)
    photograph_ids: Mapped[list[int]]  # those that they saw as this eye, which may have changed eye since


class Flag(Table):
    """Something that a senior must see, whatever the grade."""

    __tablename__ = "flags"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), index=True)
    causes: Mapped[list[Cause]] = mapped_column(JSON)
    urgent: Mapped[bool]
    note: Mapped[str | None]
    settled_at: Mapped[datetime | None] = mapped_column(index=True)
    settled_by_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    action: Mapped[str | None]  # what the senior did
    late: Mapped[bool] = mapped_column(default=False, server_default=false())  # its entry is in no grade

    eyes: Mapped[list[FlagEye]] = relationship(lazy="selectin", order_by=FlagEye.id)
    grader: Mapped[User] = relationship(secondary="reviews", viewonly=True, lazy="selectin")
    settled_by: Mapped[User | None] = relationship(lazy="selectin")


class Correction(Table):
    """A grader's version of a photograph's outlines and orientation. Their latest row stands."""

    __tablename__ = "corrections"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"))
    grader_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), index=True)
    analysis_id: Mapped[int | None] = mapped_column(ForeignKey("analyses.id"))  # the one that it corrects
    turned: Mapped[bool]  # the picture is upside down
    outlines: Mapped[dict[str, Any] | None]  # in photograph coordinates, unturned; none keeps the model's
    vcdr: Mapped[float | None]
    suggestion: Mapped[Literal["refer", "no_refer"] | None]
    # An arbitrator's counts even if it goes back to the model's, since it sets the graders' aside.
    overrules: Mapped[bool] = mapped_column(default=False, server_default=false())

    grader: Mapped[User] = relationship(lazy="selectin")


class SeenScore(Table):
    """A user saw a score other than as its grader. It is the photograph's, so it follows a move."""

    __tablename__ = "score_sightings"
    __table_args__ = (Index(None, "photograph_id", "user_id"),)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))


class SeenGrades(Table):
    """A user saw others' work on a round that was still open."""

    __tablename__ = "grade_sightings"
    __table_args__ = (Index(None, "user_id", "grading_id"),)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    grading_id: Mapped[int] = mapped_column(ForeignKey("gradings.id"))
