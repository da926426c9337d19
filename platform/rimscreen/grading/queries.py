from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import lock
from rimscreen.core.problems import NotFound
from rimscreen.grading.eligibility import Staff, waiting
from rimscreen.records.comparisons import earlier_than
from rimscreen.records.studies import studies_of, visible_studies
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.studies import Study

_later, _round = aliased(Decision), aliased(Grading)
# On a `Study` joined to a `Decision`: that is its result, and it is not being graded again.
IS_FINAL = (
    (Study.state == "ready")
    & ~sa.exists().where(_later.study_id == Study.id, _later.id > Decision.id)
    & sa.exists().where(
        _round.study_id == Study.id, _round.round_number == Study.round_number, _round.stage == "closed"
    )
)


def lock_study(db: Session, user: User, study_id: int) -> Study:
    studies = lock(db, Study, Study.id == study_id, visible_studies(user))
    if not studies:
        raise NotFound("There is no such study.")
    return studies[0]


def earlier_visits(db: Session, user: User, study: Study) -> Sequence[Study]:
    if study.patient_id is None or study.visit_date is None:
        return []
    earlier = studies_of(user, elsewhere=True).where(
        Study.patient_id == study.patient_id, Study.visit_date < study.visit_date
    )
    return earlier_than(study, db.scalars(earlier))


def open_flags(user: User) -> sa.Select[Flag, str]:
    """Each with its site's name, the urgent first."""
    return (
        sa.select(Flag, Site.name)
        .join(Study, Study.id == Flag.study_id)
        .join(Site, Site.id == Study.site_id)
        .where(Flag.settled_at.is_(None), at_sites_of(user, Study.site_id))
        .order_by(Flag.urgent.desc(), Flag.id)
    )


def stranded(db: Session, user: User) -> sa.Select[Grading]:
    """The waiting studies that no active user may grade."""
    return waiting().where(at_sites_of(user, Study.site_id), Staff(db).nobody_may_take())


def count(db: Session, query: sa.Select[Grading] | sa.Select[Flag, str], at_most: int) -> int:
    rows = query.with_only_columns(sa.literal(1), maintain_column_froms=True).order_by(None).limit(at_most)
    return db.scalars(sa.select(sa.func.count()).select_from(rows.subquery())).one()
