"""Which studies a report or an export is about."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from rimscreen.accounts.queries import site_for, sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.core.days import between, check_order
from rimscreen.core.formats import day
from rimscreen.records.tables.intake import NOT_SCREENING, Line
from rimscreen.records.tables.studies import Photograph, Placement, Study

NO_CAMERA = "(not stated)"
MOST_SITES_NAMED = 12


class ReportFilters(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not give the whole programme

    first_date: date | None = Field(None, description="Of the visit, or of the upload if there is none.")
    last_date: date | None = None
    site: str | None = Field(None, max_length=200)
    camera: str | None = Field(None, max_length=1000, description=f"Its name, or `{NO_CAMERA}`.")

    @field_validator("*", mode="before")
    @classmethod
    def _blank_is_none(cls, value: object) -> object:
        return None if value == "" else value

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


@dataclass(frozen=True)
class Selection:
    filters: ReportFilters
    site_ids: list[int]

    @classmethod
    def of(cls, db: Session, user: User, filters: ReportFilters) -> "Selection":
        check_order(filters.first_date, filters.last_date)
        sites = [site_for(db, user, filters.site)] if filters.site else sites_of(db, user)
        return cls(filters, [site.id for site in sites])

    def in_words(self, db: Session) -> list[str]:
        first, last = (day(one) if one else None for one in (self.filters.first_date, self.filters.last_date))
        dates = f"From {first}" if first else f"Up to {last}" if last else "All dates"
        names = db.scalars(sa.select(Site.name).where(Site.id.in_(self.site_ids)).order_by(Site.name)).all()
        sites = f"{'Site' if len(names) == 1 else 'Sites'} {', '.join(names)}"
        return [
            f"{first} to {last}" if first and last else dates,
            sites if 0 < len(names) <= MOST_SITES_NAMED else f"{len(names)} sites",
            f"Camera {self.filters.camera}" if self.filters.camera else "All cameras",
        ]

    def of_any_camera(self) -> sa.ColumnElement[bool]:
        """Quicker, for rows that will be matched to the chosen studies anyway."""
        chosen = Study.site_id.in_(self.site_ids) & (Study.state != "empty")
        chosen &= Study.purpose == "screening"
        first, last = self.filters.first_date, self.filters.last_date
        if first or last:
            # Not by `coalesce`, whose rows PostgreSQL cannot estimate.
            visited = Study.visit_date.between(first or date.min, last or date.max)
            chosen &= visited | Study.visit_date.is_(None) & between(Study.created_at, first, last)
        return chosen

    def studies(self) -> sa.ColumnElement[bool]:
        """A study is a camera's if any of its photographs is."""
        chosen = self.of_any_camera()
        if self.filters.camera:
            placed, taken = aliased(Placement), aliased(Photograph)
            homes = sa.select(placed.study_id).join(taken, taken.id == placed.photograph_id)
            chosen &= Study.id.in_(homes.where(placed.replaced_at.is_(None), self.by_camera(taken.camera)))
        return chosen

    def loose_lines(self) -> sa.ColumnElement[bool]:
        """A file that is in no study counts on the day that it came."""
        chosen = Line.site_id.in_(self.site_ids) & between(
            Line.created_at, self.filters.first_date, self.filters.last_date
        )
        chosen &= Line.batch_id.not_in(NOT_SCREENING)
        if self.filters.camera:
            taken = sa.exists().where(Photograph.id == Line.photograph_id, self.by_camera(Photograph.camera))
            chosen &= taken
        return chosen

    def by_camera(self, camera: InstrumentedAttribute[str | None]) -> sa.ColumnElement[bool]:
        wanted = self.filters.camera
        return (camera == (None if wanted == NO_CAMERA else wanted)) if wanted else sa.true()


def cameras_at(db: Session, site_ids: list[int]) -> list[str]:
    found = db.scalars(sa.select(Photograph.camera).where(Photograph.site_id.in_(site_ids)).distinct())
    return sorted(camera or NO_CAMERA for camera in found)


def covers(db: Session, user: User, site_ids: list[int]) -> bool:
    """Whether everything that was made of these sites is the user's to see."""
    return set(site_ids) <= {site.id for site in sites_of(db, user)}
