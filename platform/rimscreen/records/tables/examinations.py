from datetime import date, datetime
from typing import Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table

Method = Literal["applanation", "air_puff", "rebound", "other"]
FieldResult = Literal["normal", "borderline", "abnormal", "unreliable"]


class Examination(Table):
    """The clinical data of a visit. A correction ends this row and adds another. Lock the study to change it.

    A study has more than one only when visits were joined, or when two sources disagree.
    """

    __tablename__ = "examinations"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    taken_on: Mapped[date | None]  # for a retake, later than its study's date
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
    family_history: Mapped[bool | None]
    known_glaucoma: Mapped[bool | None]
    dilated: Mapped[bool | None]
    note: Mapped[str | None]

    author: Mapped[User] = relationship(lazy="joined")
