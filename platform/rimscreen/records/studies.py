import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload, selectinload

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import User
from rimscreen.core.problems import NotFound
from rimscreen.records.register import came_to
from rimscreen.records.tables.studies import Photograph, Placement, Study

# Everything that `presenters.present_photograph` reads, so that a list takes a fixed number of queries.
WITH_RESULT = (
    selectinload(Photograph.analyses),
    selectinload(Photograph.jobs),
    selectinload(Photograph.placement),
)


def visible_studies(user: User) -> sa.ColumnElement[bool]:
    return at_sites_of(user, Study.site_id) & (Study.state != "empty")


def shown_studies(user: User) -> sa.ColumnElement[bool]:
    """An erased study is counted, but never shown."""
    return visible_studies(user) & (Study.state != "erased")


def readable_studies(user: User) -> sa.ColumnElement[bool]:
    """With their own patients' visits at other sites, which they may read but never change."""
    theirs = at_sites_of(user, Study.site_id) | came_to(user, Study.patient_id)
    return theirs & Study.state.not_in(["empty", "erased"])


def studies_of(user: User, *, elsewhere: bool = False) -> sa.Select[Study]:
    return (
        sa.select(Study)
        .where(readable_studies(user) if elsewhere else shown_studies(user))
        .options(
            joinedload(Study.site),
            joinedload(Study.patient),
            selectinload(Study.placements).joinedload(Placement.photograph).options(*WITH_RESULT),
        )
    )


def studies_by_id(db: Session, study_ids: list[int]) -> dict[int, Study]:
    """With their patients, for the rows of a list that is already narrowed to its user's sites."""
    query = sa.select(Study).where(Study.id.in_(study_ids)).options(joinedload(Study.patient))
    return {study.id: study for study in db.scalars(query)}


def get_study(db: Session, user: User, study_id: int, *, elsewhere: bool = False) -> Study:
    study = db.scalar(studies_of(user, elsewhere=elsewhere).where(Study.id == study_id))
    if study is None:
        raise NotFound("There is no such study.")
    return study


def get_photograph(db: Session, user: User, photograph_id: int, *, elsewhere: bool = False) -> Photograph:
    """A retake from another site is also the photograph of the site whose study it completed."""
    studies = readable_studies(user) if elsewhere else shown_studies(user)
    placed = (
        sa.select(Placement.id).filter_by(photograph_id=photograph_id, replaced_at=None).join(Placement.study)
    )
    theirs = at_sites_of(user, Photograph.site_id) | placed.where(studies).exists()
    photograph = db.scalar(sa.select(Photograph).where(Photograph.id == photograph_id, theirs))
    if photograph is None or photograph.erased:
        raise NotFound("There is no such photograph.")
    return photograph
