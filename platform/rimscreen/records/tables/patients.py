import unicodedata
from datetime import date, datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Table, partial_index, storable
from rimscreen_models.dicom import Sex

LONGEST_KEY = 255


def folded(name: str) -> str:
    """Without case or accents, which neither database can ignore in every alphabet."""
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))


def key_of(identifier: str | None) -> str | None:
    """What counts of a patient id: not its letter case, nor its spaces, seen or unseen. Keys are stored."""
    plain = unicodedata.normalize("NFKC", storable(identifier) or "").casefold()
    return (
        "".join(c for c in plain if not c.isspace() and unicodedata.category(c) != "Cf")[:LONGEST_KEY] or None
    )


def _key_of_row(context: Any) -> str | None:
    return key_of(context.get_current_parameters().get("patient_identifier"))


class NamesPatient:
    """For a table that holds a patient id as someone stated it. A bulk update must set both columns."""

    patient_identifier: Mapped[str | None]
    patient_key: Mapped[str | None] = mapped_column(index=True, default=_key_of_row)

    @validates("patient_identifier")
    def _keep_key(self, _: str, identifier: str | None) -> str | None:
        self.patient_key = key_of(identifier)
        return identifier


class Patient(Table):
    """An id in a register. Two share a key in one register only as `Twins`, or once one is merged."""

    __tablename__ = "patients"

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))  # the first to see them; gives the register
    identifier: Mapped[str]  # as it was first written
    key: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str] = mapped_column(default="")  # empty until a DICOM file states one
    name: Mapped[str | None]
    name_components: Mapped[str | None]  # as DICOM writes a name, with `^` and `=`
    birth_date: Mapped[date | None]
    sex: Mapped[Sex | None]
    address: Mapped[str | None]  # on several lines
    language: Mapped[str | None]  # of their letters, as it was typed
    doctor: Mapped[str | None]  # their family doctor's name, or the practice's
    doctor_address: Mapped[str | None]
    folded_name: Mapped[str] = mapped_column(default="")  # to search by
    # Read it through `records.research`, which heeds merged records too.
    research_opt_out: Mapped[bool] = mapped_column(default=False, server_default=false(), index=True)
    merged_into_id: Mapped[int | None] = mapped_column(ForeignKey("patients.id"), index=True)
    erased_at: Mapped[datetime | None]

    site: Mapped[Site] = relationship()

    @validates("identifier")
    def _keep_key(self, _: str, identifier: str) -> str:
        self.key = key_of(identifier) or ""
        return identifier

    @validates("name", "name_components")
    def _keep_folded(self, field: str, value: str | None) -> str | None:
        names = {"name": self.name, "name_components": self.name_components, field: value}
        self.folded_name = folded(" ".join(filter(None, names.values())))
        return value


class Twins(Table):
    """Two records that may be one person's. They wait until one is merged or erased, or they are parted."""

    __tablename__ = "twins"
    __table_args__ = (
        UniqueConstraint("patient_id", "other_id"),
        partial_index("merge_by_id", where="merge_by_id IS NOT NULL"),
    )

    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"))
    other_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), index=True)
    parted_at: Mapped[datetime | None]  # when a manager said that they are two people
    # Who joined their registers, until `patient` has been merged into `other` or found to disagree.
    merge_by_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))

    patient: Mapped[Patient] = relationship(foreign_keys=patient_id)
    other: Mapped[Patient] = relationship(foreign_keys=other_id)
