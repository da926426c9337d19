import unicodedata
from datetime import date, datetime

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from rimscreen.accounts.tables import Site
from rimscreen.core.database import Table


def folded(name: str) -> str:
    """Without case or accents, which neither database can ignore in every alphabet."""
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))


class Patient(Table):
    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("site_id", "identifier", "issuer"),)

    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))
    issuer: Mapped[str]  # empty where it is the site itself
    identifier: Mapped[str]
    name: Mapped[str | None]
    birth_date: Mapped[date | None]
    folded_name: Mapped[str] = mapped_column(default="")  # to search by
    merged_into_id: Mapped[int | None] = mapped_column(ForeignKey("patients.id"), index=True)
    erased_at: Mapped[datetime | None]

    site: Mapped[Site] = relationship()

    @validates("name")
    def _keep_folded(self, _: str, name: str | None) -> str | None:
        self.folded_name = folded(name or "")
        return name
