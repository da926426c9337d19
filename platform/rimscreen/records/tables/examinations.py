from datetime import date, datetime
from typing import Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table

Method = Literal["applanation", "air_puff", "rebound", "other"]
FieldResult = Literal["normal", "borderline", "abnormal", "unreliable"]


class Examination(Table):
    """One entry of clinical data. A correction ends the row and adds another. Lock the study to change it."""

    __tablename__ = "examinations"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    first_id: Mapped[int | None]  # for a correction, the row that the entry began as
    taken_on: Mapped[date | None]  # only if it came with a retake, on another day than its study's
    replaced_at: Mapped[datetime | None]
    raised: Mapped[bool]  # a pressure reached the limit that was in force when it was entered

    right_pressure: Mapped[float | None]  # mmHg
    right_method: Mapped[Method | None]
    right_acuity: Mapped[str | None]  # as it was written: 6/9, 20/30, 0.18, CF
    right_field: Mapped[FieldResult | None]
    left_pressure: Mapped[float | None]
    left_method: Mapped[Method | None]
    left_acuity: Mapped[str | None]
    left_field: Mapped[FieldResult | None]
    unsided_pressure: Mapped[float | None]  # from a manifest that did not say which eye
    family_history: Mapped[bool | None]
    known_glaucoma: Mapped[bool | None]
    dilated: Mapped[bool | None]
    note: Mapped[str | None]

    author: Mapped[User] = relationship(lazy="joined")
