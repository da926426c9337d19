from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import Table, partial_index
from rimscreen.records.tables.studies import Study

LetterKind = Literal[
    "no_refer",
    "early_review",
    "ungradable",
    "refer_glaucoma",
    "refer_pressure",
    "refer_other_disease",
    "refer_ungradable",
    "withdrawn",  # a result that they were told is no longer theirs
]
LetterState = Literal[
    "owed",
    "printed",  # in a mailing, until someone says that it was sent
    "sent",
    "told",  # in another way
    "earlier",  # its result is from before there were letters
    # These may have arrived, or may not:
    "overtaken",  # the result changed after it was printed
    "repeated",  # someone asked for it to be sent again
    "dropped",  # it never left, and is no longer owed
]


class Letter(Table):
    """What a patient and their doctor are to be told of a study, or were. Lock the study to change it."""

    __tablename__ = "letters"
    __table_args__ = (Index(None, "state"), partial_index("mailing_id", where="mailing_id IS NOT NULL"))

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id"))
    kind: Mapped[LetterKind]
    visit_date: Mapped[date | None]
    review_months: Mapped[int | None]
    urgent: Mapped[bool]
    state: Mapped[LetterState]
    patient_id: Mapped[int | None] = mapped_column(ForeignKey("patients.id"))  # whom it was addressed to
    mailing_id: Mapped[int | None] = mapped_column(ForeignKey("mailings.id"))
    content: Mapped[dict[str, Any] | None]  # every word, as it was printed
    sent_at: Mapped[datetime | None]
    sender_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))

    study: Mapped[Study] = relationship()
    sender: Mapped[User | None] = relationship(lazy="selectin")


class Mailing(Table):
    """Letters of one site that are printed together."""

    __tablename__ = "mailings"

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))
    author_id: Mapped[int] = mapped_column(ForeignKey("users.id"))

    site: Mapped[Site] = relationship(lazy="joined")
    author: Mapped[User] = relationship(lazy="joined")


class Letterhead(Table):
    """A change adds a row. The latest is in force, and a printed letter keeps its own."""

    __tablename__ = "letterheads"

    name: Mapped[str]
    contact: Mapped[str]
    language: Mapped[str]  # of letters to doctors, and to patients who have no other
    logo: Mapped[bytes | None]  # a PNG


class Wording(Table):
    """One passage of the letters in one language. A change adds a row."""

    __tablename__ = "wordings"

    language: Mapped[str]
    passage: Mapped[str]
    text: Mapped[str]  # empty for the built-in English, or for no translation
