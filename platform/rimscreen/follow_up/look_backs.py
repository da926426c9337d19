"""Grading again what one grader or one model version touched.

Its studies go to graders a few at a time, so that the queue stays short. Each keeps its result meanwhile.
"""

import time
from datetime import date

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.permissions import at_sites_of, may_administer, may_arbitrate
from rimscreen.accounts.queries import get_user, sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.core.database import Database, lock, now
from rimscreen.core.days import between
from rimscreen.core.entry import Entry
from rimscreen.core.lookups import finds
from rimscreen.core.problems import Conflict, NotFound, Problem
from rimscreen.grading.eligibility import Staff
from rimscreen.grading.protocols import rules_in_force
from rimscreen.grading.rounds import start_rounds
from rimscreen.pathway.placing import placements_in
from rimscreen.records.studies import shown_studies
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.follow_up import LookBack, LookBackStudy
from rimscreen.records.tables.grading import Grade, Grading
from rimscreen.records.tables.studies import Placement, Study

WAITING_A_SITE = 100
STUDIES_A_TURN = 20  # on SQLite, a turn shuts out all other writers


class Scope(Entry):
    grader: str | None = Field(None, max_length=200, description="A user's name. Give this or `model`.")
    model: str | None = Field(None, max_length=200, description="A model version.")
    first_date: date | None = Field(None, description="Of the grades or the analyses.")
    last_date: date | None = None


def touched(db: Session, user: User, scope: Scope) -> sa.ColumnElement[bool]:
    """A condition on `Study`."""
    if bool(scope.grader) == bool(scope.model):
        raise Problem("Choose either a grader or a model version.")
    days = scope.first_date, scope.last_date
    if scope.grader:
        theirs = sa.select(Grade.study_id).filter_by(grader_id=get_user(db, scope.grader).id)
        return shown_studies(user) & Study.id.in_(theirs.where(between(Grade.created_at, *days)))
    analysed = (
        sa.select(Placement.study_id)
        .join(Analysis, Analysis.photograph_id == Placement.photograph_id)
        .where(Placement.replaced_at.is_(None), Analysis.model == scope.model)
    )
    return shown_studies(user) & Study.id.in_(analysed.where(between(Analysis.created_at, *days)))


def look_backs_of(user: User) -> sa.Select[LookBack]:
    return sa.select(LookBack).where(finds(sa.select(LookBackStudy.id).where(its_studies(user, LookBack.id))))


def get_look_back(db: Session, user: User, look_back_id: int) -> LookBack:
    look_back = db.scalar(look_backs_of(user).where(LookBack.id == look_back_id))
    if look_back is None:
        raise NotFound("There is no such look-back.")
    return look_back


def its_studies(user: User, look_back_id: int | sa.SQLColumnExpression[int]) -> sa.ColumnElement[bool]:
    return (LookBackStudy.look_back_id == look_back_id) & at_sites_of(user, LookBackStudy.site_id)


def start(database: Database, user: User, scope: Scope) -> int:
    """Its first studies go to graders at once, and the sweeper sends the rest."""
    with database.write() as db:
        look_back = _add(db, user, scope)
    feed(database, seconds=0.2)
    return look_back.id


def _add(db: Session, user: User, scope: Scope) -> LookBack:
    which = touched(db, user, scope)
    barred_id = get_user(db, scope.grader).id if scope.grader else None
    asked = {
        "author_id": user.id,
        "grader_id": barred_id,
        "model": scope.model or None,
        "first_date": scope.first_date,
        "last_date": scope.last_date,
    }
    if unstaffed := _unstaffed_sites(db, which, barred_id):
        raise Conflict(
            f"Nobody else may grade these studies at {', '.join(unstaffed)}. Add a grader there first."
        )
    lock(db, User, User.id == user.id)  # a second click finds the first
    waits = sa.exists().where(Grading.look_back_id == LookBack.id, Grading.waits == sa.true())
    if same := db.scalar(sa.select(LookBack.id).filter_by(**asked).where(LookBack.feeds | waits)):
        raise Conflict(f"Look-back {same} is the same, and is still under way.")
    look_back = LookBack(**asked, site_ids=[site.id for site in sites_of(db, user)])
    db.add(look_back)
    db.flush()
    constants = sa.literal(look_back.id), sa.literal(now(), LookBack.created_at.type), sa.literal("held_back")
    # Referred patients last: they are already being seen.
    studies = sa.select(*constants, Study.id, Study.site_id).where(which)
    studies = studies.order_by(Study.outcome.is_not_distinct_from("refer"), Study.id)
    columns = ["look_back_id", "created_at", "state", "study_id", "site_id"]
    add = sa.insert(LookBackStudy).from_select(columns, studies).execution_options(preserve_rowcount=True)
    count = db.connection().execute(add).rowcount
    if not count:
        raise Conflict("No study at your sites fits that.")
    of = {"user_id": look_back.grader_id} if scope.grader else {"model": scope.model}
    record(db, user, "look_back_started", None, look_back_id=look_back.id, studies=count, **of)
    return look_back


def _unstaffed_sites(db: Session, which: sa.ColumnElement[bool], barred_id: int | None) -> list[str]:
    """An admin may be no clinician, so with no grading role counts only if they have graded."""
    others = [
        one
        for one in Staff(db).users
        if one.id != barred_id
        and not one.trainee
        and (
            one.holds("grader", "senior")
            or db.scalar(sa.select(sa.exists().where(Grade.grader_id == one.id)))
        )
    ]
    single, unstaffed = rules_in_force(db).name == "single", []
    for site in db.scalars(sa.select(Site).order_by(Site.name)).all():
        there = [one for one in others if may_administer(one) or site in one.sites]
        # Unless one grade is final, a lone senior is kept back to arbitrate.
        if len(there) > 1 or (there and (single or not may_arbitrate(there[0]))):
            continue
        if db.scalar(sa.select(sa.exists().where(which, Study.site_id == site.id))):
            unstaffed.append(site.name)
    return unstaffed


def stop(db: Session, user: User, look_back_id: int) -> None:
    """The studies that graders already have are still graded."""
    (look_back,) = lock(db, LookBack, LookBack.id == get_look_back(db, user, look_back_id).id)
    theirs = _held_back(look_back) & at_sites_of(user, LookBackStudy.site_id)
    count = db.connection().execute(sa.update(LookBackStudy).where(theirs).values(state="dropped")).rowcount
    if count:
        record(db, user, "look_back_stopped", look_back_id=look_back.id, studies=count)


def feed(database: Database, seconds: float) -> None:
    """Tops up each site's queue, for about so long at most. Any number may run at once."""
    stop_at = time.monotonic() + seconds
    with database.read() as db:
        # The newest first, since a request that has just made one has time for only one turn.
        feeding = db.scalars(sa.select(LookBack).where(LookBack.feeds).order_by(LookBack.id.desc())).all()
        for look_back in feeding:
            # Looked for before the transaction too, so that a full queue costs no write.
            while _next_up(db, look_back) or _is_spent(db, look_back):
                with database.write() as writer:
                    goes_on = _take_turn(writer, look_back.id)
                if time.monotonic() > stop_at:
                    return
                if not goes_on:
                    break


def _take_turn(db: Session, look_back_id: int) -> bool:
    (look_back,) = lock(db, LookBack, LookBack.id == look_back_id)
    rows = {row.study_id: row for row in _next_up(db, look_back)}
    studies = lock(db, Study, Study.id.in_(rows))
    still_free = set(db.scalars(sa.select(Study.id).where(Study.id.in_(rows), _is_free())))
    for study in (study for study in studies if study.id in still_free):
        row = rows[study.id]
        row.state, row.before = "sent" if study.state == "ready" else "dropped", study.outcome
        if row.state == "sent":
            placement_ids = sorted(one.id for one in placements_in(db, study.id))
            start_rounds(db, "sweeper", {study: placement_ids}, look_back)
    look_back.feeds = not _is_spent(db, look_back)
    return look_back.feeds and bool(still_free)


def _next_up(db: Session, look_back: LookBack) -> list[LookBackStudy]:
    its_own = (Grading.look_back_id == look_back.id) & (Grading.waits == sa.true())
    by_site = sa.select(Study.site_id, sa.func.count()).join(Grading).where(its_own).group_by(Study.site_id)
    waiting = dict(db.execute(by_site).all())
    free = sa.select(_is_free()).where(Study.id == LookBackStudy.study_id).scalar_subquery()
    for site_id in sorted(look_back.site_ids, key=lambda one: waiting.get(one, 0)):
        room = min(WAITING_A_SITE - waiting.get(site_id, 0), STUDIES_A_TURN)
        theirs = sa.select(LookBackStudy).where(_held_back(look_back), LookBackStudy.site_id == site_id, free)
        if room > 0 and (rows := db.scalars(theirs.order_by(LookBackStudy.id).limit(room)).all()):
            return list(rows)
    return []


def _is_free() -> sa.ColumnElement[bool]:
    """A study that is still being analysed or graded gets its result first."""
    waits = sa.exists().where(Grading.study_id == Study.id, Grading.waits)
    return (Study.state != "analysing") & ~waits


def _is_spent(db: Session, look_back: LookBack) -> bool:
    return not db.scalar(sa.select(sa.exists().where(_held_back(look_back))))


def _held_back(look_back: LookBack) -> sa.ColumnElement[bool]:
    return (LookBackStudy.look_back_id == look_back.id) & (LookBackStudy.state == "held_back")
