"""Who may take which study. Each condition is on `Grading` joined to its `Study`."""

from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased, joinedload

from rimscreen.accounts.permissions import (
    at_sites_of,
    may_administer,
    may_arbitrate,
    may_grade,
    may_read_again,
)
from rimscreen.accounts.tables import Role, Site, User
from rimscreen.core.lookups import finds
from rimscreen.records.tables.grading import Grade, Grading, SeenGrades, SeenScore, Stage
from rimscreen.records.tables.studies import Placement, Study

Condition = sa.ColumnElement[bool]


def waiting() -> sa.Select[Grading]:
    return sa.select(Grading).join(Study).where(Grading.waits == sa.true(), Study.state == "ready")


def may_give(user: User, stage: Stage) -> bool:
    return {"primary": may_grade, "secondary": may_read_again, "arbitration": may_arbitrate}[stage](user)


def saw_score(user: User, study_id: int | sa.SQLColumnExpression[int]) -> Condition:
    return sa.exists().where(
        Placement.study_id == study_id,
        Placement.replaced_at.is_(None),
        SeenScore.photograph_id == Placement.photograph_id,
        SeenScore.user_id == user.id,
    )


class Staff:
    """The active users who grade."""

    def __init__(self, db: Session) -> None:
        self.db = db

    @cached_property
    def users(self) -> Sequence[User]:
        active = sa.select(User).where(User.active).options(joinedload(User.sites))
        return [user for user in self.db.scalars(active).unique() if may_grade(user)]

    def may_take(self, user: User) -> Condition:
        blind = ~_saw_grades(user) & (Grading.model_first | ~saw_score(user, Grading.study_id))
        single, disputed = Grading.protocol == "single", Grading.stage == "arbitration"
        if may_arbitrate(user):
            stage = single | disputed | (self._can_spare(user) & blind)
            # Under single grading a clinic may have no third person, so a senior who graded it arbitrates.
            fresh: Condition = _is_fresh(user) | (
                single & disputed & Grading.barred_id.is_distinct_from(user.id)
            )
        else:
            theirs = ~disputed if may_read_again(user) else Grading.stage == "primary"
            stage, fresh = theirs & (single | blind), _is_fresh(user)
        return at_sites_of(user, Study.site_id) & stage & fresh

    def nobody_may_take(self) -> Condition:
        # Graders first: the first of them settles it for most studies.
        return ~sa.or_(sa.false(), *map(self.may_take, sorted(self.users, key=may_arbitrate)))

    def _can_spare(self, user: User) -> Condition:
        """Whether someone would be left to arbitrate if this senior or admin gave a blind grade."""
        by_site = []
        for site_id in self.db.scalars(sa.select(Site.id).where(at_sites_of(user, Site.id))):
            others = [
                other
                for other in self.users
                if other.id != user.id
                and may_read_again(other)
                and (may_administer(other) or any(site.id == site_id for site in other.sites))
            ]
            grader, senior, admin = (
                _any_is_fresh([other for other in others if _rank(other) == role])
                for role in ("grader", "senior", "admin")
            )
            # An admin may be no clinician, so takes the last senior's place only if no grader is left.
            spare = senior | (admin if _rank(user) == "admin" else admin & ~grader)
            by_site.append((Study.site_id == site_id) & spare)
        return sa.or_(sa.false(), *by_site)


def _rank(user: User) -> Role:
    """The one role in which a user who grades is counted."""
    return "senior" if user.holds("senior") else "admin" if user.holds("admin") else "grader"


def _saw_grades(user: User) -> Condition:
    """Of this round, or of one that was cut short: a new round does not make a reader forget."""
    sighted = sa.exists().where(SeenGrades.grading_id == Grading.id, SeenGrades.user_id == user.id)
    earlier = aliased(Grading)
    sighted_earlier = sa.exists().where(
        earlier.study_id == Grading.study_id,
        earlier.stage == "stale",
        SeenGrades.grading_id == earlier.id,
        SeenGrades.user_id == user.id,
    )
    return sighted | ((Grading.round_number > 1) & sighted_earlier)


def _is_fresh(user: User) -> Condition:
    """They have not graded this round, and it is no look-back on their work."""
    graded = finds(sa.select(Grade.id).where(Grade.grading_id == Grading.id, Grade.grader_id == user.id))
    return ((Grading.stage == "primary") | ~graded) & Grading.barred_id.is_distinct_from(user.id)


def _any_is_fresh(users: Sequence[User]) -> Condition:
    # Before arbitration is in question, at most one has graded, and one is barred.
    if len(users) > 2:
        return sa.true()
    return sa.or_(Grading.barred_id.is_(None) if len(users) == 2 else sa.false(), *map(_is_fresh, users))
