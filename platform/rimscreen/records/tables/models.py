from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint, false, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table
from rimscreen.core.jobs import Job
from rimscreen_models.results import Eye

# figures: its bundle is not in the object store, so only a process that has its own copy can run it.
VersionState = Literal["figures", "checking", "refused", "ready"]


class ModelVersion(Table):
    __tablename__ = "model_versions"

    name: Mapped[str] = mapped_column(unique=True)
    fitted: Mapped[dict[str, Any]]  # all that it takes to assess and draw its readings; never changed
    state: Mapped[VersionState] = mapped_column(default="figures", server_default="figures")
    fault: Mapped[str | None]  # why it was refused
    in_shadow: Mapped[bool] = mapped_column(default=False, server_default=false())
    # If it was adapted here: the only camera that it may read, and a mark of each photograph that taught it.
    camera: Mapped[str | None]
    fitted_on: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))


class ModelChoice(Table):
    """An admin puts a version in force. The latest row for each camera, and for no camera, holds."""

    __tablename__ = "model_choices"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    camera: Mapped[str | None]  # none for the whole programme
    model: Mapped[str | None]  # none: a camera follows the programme, and the programme its installed model
    reason: Mapped[str]

    author: Mapped[User] = relationship()


class ValidationCase(Table):
    """What a validation set says of one photograph. The latest upload of it holds."""

    __tablename__ = "validation_cases"

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"), unique=True)
    person: Mapped[str]  # a digest, which only tells one person's photographs from another's
    eye: Mapped[Eye | None]
    glaucoma: Mapped[bool]


class ShadowAnalysis(Table):
    """It is kept apart from `analyses`, so that nothing that shows or decides a study can meet it."""

    __tablename__ = "shadow_analyses"
    __table_args__ = (UniqueConstraint("photograph_id", "model"),)

    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))
    model: Mapped[str]
    reading: Mapped[dict[str, Any]]
    risk: Mapped[float | None]  # none if ungradable
    suggestion: Mapped[Literal["refer", "no_refer"] | None]


class Clearance(Table):
    """Whether triage may close a camera's studies under a version. Each survey replaces every row."""

    __tablename__ = "clearances"

    camera: Mapped[str]
    model: Mapped[str]
    triage_risk: Mapped[float]  # the limit that it was judged at
    cleared: Mapped[bool]
    reason: Mapped[str]  # for people to read


class AdaptationRequest(Table):
    """To refit the risk for one camera, and how that went."""

    __tablename__ = "adaptations"

    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    camera: Mapped[str]
    model: Mapped[str]  # that it starts from
    figures: Mapped[dict[str, Any] | None]
    candidate: Mapped[str | None]
    fault: Mapped[str | None]  # why there is no candidate


class CheckJob(Job):
    """A worker tries a new bundle, since one that crashes must not take the web process with it."""

    __mapper_args__ = {"polymorphic_identity": "check"}  # noqa: RUF012
    crashed = "It crashed or hung three times on the sample photograph."

    version_id: Mapped[int] = mapped_column(
        ForeignKey("model_versions.id"), nullable=True, use_existing_column=True
    )


class ShadowJob(Job):
    __mapper_args__ = {"polymorphic_identity": "shadow"}  # noqa: RUF012
    crashed = "The analysis crashed or hung three times on this file."
    in_spare_time = True

    version_id: Mapped[int] = mapped_column(
        ForeignKey("model_versions.id"), nullable=True, use_existing_column=True
    )
    shadowed_id: Mapped[int] = mapped_column(nullable=True)  # a photograph; a second key would muddle joins


_in_shadow = text("shadowed_id IS NOT NULL")
Index(None, ShadowJob.shadowed_id, sqlite_where=_in_shadow, postgresql_where=_in_shadow)


class AdaptationJob(Job):
    __mapper_args__ = {"polymorphic_identity": "adapt"}  # noqa: RUF012
    crashed = "Adapting crashed or hung three times."

    adaptation_id: Mapped[int] = mapped_column(ForeignKey("adaptations.id"), nullable=True)


class SurveyJob(Job):
    """Renews the clearances, and queues what is still to be analysed in shadow."""

    __mapper_args__ = {"polymorphic_identity": "survey"}  # noqa: RUF012
    crashed = "The survey of cameras crashed or hung three times."
    in_spare_time = True
