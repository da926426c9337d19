"""Test sets, and graders' attempts at them. Nothing here is a part of any patient's record."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import User
from rimscreen.core.database import Table
from rimscreen.records.tables.studies import Photograph
from rimscreen_models.results import Eye

Agreed = Literal["refer", "no_refer", "ungradable"]
NO_ID_TWICE = {"sqlite_autoincrement": True}  # rows are deleted, and a stale page must not reach a new one


class CaseSet(Table):
    __tablename__ = "test_sets"

    name: Mapped[str]
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    site_ids: Mapped[list[int]]  # whose graders it is for; none for all
    open: Mapped[bool] = mapped_column(default=False)

    author: Mapped[User] = relationship(lazy="joined")


class CaseEye(Table):
    __tablename__ = "test_eyes"
    __table_args__ = (UniqueConstraint("case_id", "eye"),)

    case_id: Mapped[int] = mapped_column(ForeignKey("test_cases.id"))
    eye: Mapped[Eye]
    photograph_id: Mapped[int] = mapped_column(ForeignKey("photographs.id"))
    agreed: Mapped[Agreed]

    photograph: Mapped[Photograph] = relationship()


class SetCase(Table):
    __tablename__ = "test_cases"
    __table_args__ = (UniqueConstraint("set_id", "study_id"), NO_ID_TWICE)

    set_id: Mapped[int] = mapped_column(ForeignKey("test_sets.id"))
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    note: Mapped[str] = mapped_column(default="")

    eyes: Mapped[list[CaseEye]] = relationship(lazy="selectin", order_by=CaseEye.id)


class Attempt(Table):
    __tablename__ = "attempts"
    __table_args__ = (UniqueConstraint("grader_id", "set_id", "number"),)

    set_id: Mapped[int] = mapped_column(ForeignKey("test_sets.id"))
    grader_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    number: Mapped[int]  # after the first, they have seen the answers
    finished_at: Mapped[datetime | None]

    case_set: Mapped[CaseSet] = relationship(lazy="selectin")
    grader: Mapped[User] = relationship(lazy="selectin")


class AttemptAnswer(Table):
    """One is made for each case when an attempt begins, in the order in which they are shown."""

    __tablename__ = "attempt_answers"
    __table_args__ = (UniqueConstraint("attempt_id", "case_id"), NO_ID_TWICE)

    attempt_id: Mapped[int] = mapped_column(ForeignKey("attempts.id"))
    case_id: Mapped[int] = mapped_column(ForeignKey("test_cases.id"))
    eyes: Mapped[dict[str, Any] | None]  # an `EyeEntry` for each, once it is given

    case: Mapped[SetCase] = relationship(lazy="selectin")
