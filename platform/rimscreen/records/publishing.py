"""Keeping each study's publication true, and queueing its deliveries, in the transaction that changes it.

A decision is announced by `decide`. Whatever else a publication says is watched at every flush, so no move,
merge, edit or undo can forget it. A bulk `UPDATE` is not seen.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from uuid import NAMESPACE_OID, uuid5

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload, selectinload
from sqlalchemy.orm.attributes import get_history

from rimscreen.core.database import Database, Row, lock, now
from rimscreen.records.examinations import Clinical, clinical_of_each
from rimscreen.records.published import (
    Measure,
    Published,
    PublishedFigure,
    PublishedReferral,
    PublishedReport,
    RequestStatus,
)
from rimscreen.records.results import Result, results_of
from rimscreen.records.tables.deliveries import (
    DeliveryJob,
    DestinationSite,
    Publication,
    ResultDestination,
    Unpublished,
)
from rimscreen.records.tables.examinations import Examination
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Flag, Grading
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import EYES, Photograph, Placement, Study

IDENTITY = ("identifier", "issuer", "name", "name_components", "birth_date", "sex")
RATIOS: tuple[Measure, ...] = ("vcdr", "hcdr", "cdar")
ENDED: dict[str, RequestStatus] = {"attended": "completed", "closed": "revoked"}
STUDIES_AT_ONCE = 200


def announce(db: Session, study_id: int) -> None:
    """It is published just before the commit, when the rest of the change is in place."""
    db.info.setdefault("announced", set()).add(study_id)


@sa.event.listens_for(Session, "after_flush")
def _watch(db: Session, _: object) -> None:
    new = db.new
    for row in (*new, *db.dirty):
        if isinstance(row, FollowUp | Examination | Flag):
            for study_id in get_history(row, "study_id").sum():  # the one that it left, too
                announce(db, study_id)
        elif isinstance(row, Study) and row not in new:
            if _changed(row, "patient_id", "visit_date") or (row.outcome and _changed(row, "state")):
                announce(db, row.id)
        elif isinstance(row, Patient) and row not in new and _changed(row, *IDENTITY):
            db.info.setdefault("renamed", set()).add(row.id)


def _changed(row: Study | Patient, *columns: str) -> bool:
    return any(get_history(row, column).has_changes() for column in columns)


@sa.event.listens_for(Session, "before_commit")
def _publish_announced(db: Session) -> None:
    if db.in_nested_transaction() or db.info.get("erasing"):
        return
    db.flush()
    ids = db.info.pop("announced", set())
    if renamed := db.info.pop("renamed", None):
        ids |= set(db.scalars(sa.select(Study.id).where(Study.patient_id.in_(renamed))))
    ids = sorted(ids)
    for start in range(0, len(ids), STUDIES_AT_ONCE):
        publish(db, ids[start : start + STUDIES_AT_ONCE])


def sweep(database: Database) -> None:
    """Results from before the upgrade. They are older than any destination, so none is sent."""
    some = sa.select(Unpublished.study_id).order_by(Unpublished.id).limit(STUDIES_AT_ONCE)
    with database.read() as db:
        ids = db.scalars(some).all()
    if ids:
        with database.write(bulk=True) as db:
            publish(db, ids)
            db.execute(sa.delete(Unpublished).where(Unpublished.study_id.in_(ids)))


def publish(db: Session, study_ids: Collection[int]) -> None:
    locked = lock(db, Study, Study.id.in_(study_ids), Study.state != "erased")
    earlier = defaultdict(list)
    for one in db.scalars(_fresh(sa.select(Publication).where(Publication.study_id.in_(study_ids)))):
        earlier[one.study_id].append(one)
    referred = set(db.scalars(sa.select(FollowUp.study_id).where(FollowUp.study_id.in_(study_ids))))
    ids = [one.id for one in locked if earlier[one.id] or one.outcome or one.id in referred]
    if not ids:
        return
    analyses = selectinload(Study.placements).joinedload(Placement.photograph).joinedload(Photograph.analyses)
    whole = sa.select(Study).where(Study.id.in_(ids)).options(joinedload(Study.patient), analyses)
    results, clinical = results_of(db, db.scalars(_fresh(whole)).all()), clinical_of_each(db, ids)
    waiting = set(db.scalars(sa.select(Grading.study_id).where(Grading.study_id.in_(ids), Grading.waits)))
    open_flags = sa.select(Flag.study_id, sa.func.min(Flag.created_at)).filter_by(settled_at=None)
    flagged_at = dict(db.execute(open_flags.where(Flag.study_id.in_(ids)).group_by(Flag.study_id)).all())
    changed = []
    for study_id, result in results.items():
        before = {one: Published.model_validate(one.content) for one in earlier[study_id]}
        being_graded = study_id in waiting or result.study.state != "ready"
        report = _report(result, before.values(), being_graded, flagged_at.get(study_id))
        if _renew(db, result, before, report, clinical.get(study_id, Clinical())):
            changed.append(result)
    _queue(db, changed)


def _fresh(query: sa.Select[Row]) -> sa.Select[Row]:
    return query.execution_options(populate_existing=True)


def _renew(
    db: Session,
    result: Result,
    before: dict[Publication, Published],
    report: PublishedReport | None,
    clinical: Clinical,
) -> bool:
    """Whether anything has changed."""
    study, patient = result.study, result.study.patient
    own = next((one for one in before if patient and _is_under(one, patient)), None)
    changed = [_withdraw(one, said) for one, said in before.items() if one is not own]
    if patient is None or patient.erased_at:
        return any(changed)
    if own is None:
        if not (report or result.referral):
            return any(changed)
        own = Publication(
            uuid=_uuid_for(study, patient, len(before)), study_id=study.id, patient_id=patient.id, version=0
        )
    old = before.get(own, Published())
    figures = list(_figures(result, clinical)) if report else []
    new = _with_report(old, report, figures).model_copy(update={"visit_date": study.visit_date})
    new.referral = _referral(result, old.referral)
    renamed = any(getattr(own, column) != getattr(patient, column) for column in IDENTITY)
    renamed, own.patient_id = renamed or own.patient_id != patient.id, patient.id
    for column in IDENTITY:
        setattr(own, column, getattr(patient, column))
    changed.append(_store(own, old, new, renamed))
    db.add(own)
    return any(changed)


def _uuid_for(study: Study, patient: Patient, earlier: int) -> str:
    """A study that is graded again after a restore then replaces its lost result, and is not a second."""
    return str(uuid5(NAMESPACE_OID, f"{study.id}/{study.created_at.timestamp()}/{earlier}/{patient.key}"))


def _is_under(publication: Publication, patient: Patient) -> bool:
    """Other systems know only the id, so a merge of two records that share one withdraws nothing."""
    issuers = {key_of(publication.issuer), key_of(patient.issuer)} - {None}
    return key_of(publication.identifier) == patient.key and len(issuers) < 2


def _report(
    result: Result, before: Collection[Published], being_graded: bool, flagged_at: datetime | None
) -> PublishedReport | None:
    """A decision that is made while graders are at work only refers. The report waits for theirs."""
    decision = result.decision
    if not (decision and decision.outcome):
        return None
    known = any(one.report and one.report.decision_id == decision.id for one in before)
    if being_graded and not (known or decision.grading_id):
        return None
    flagged = flagged_at and (
        flagged_at <= decision.created_at or not being_graded
    )  # an open round's is masked
    return PublishedReport(
        decision_id=decision.id,
        decided_at=decision.created_at,
        outcome=decision.outcome,
        reasons=decision.reasons,
        referred_for=result.referral.reason if result.referral else None,
        urgent=bool(result.referral and result.referral.priority == "urgent"),
        flagged=bool(flagged and not result.referral),
    )


def _figures(result: Result, clinical: Clinical) -> Iterator[PublishedFigure]:
    grade = result.decision.grade if result.decision else None
    for eye in EYES:
        if grade:
            yield PublishedFigure(measure="grade", eye=eye, value=grade.verdicts[eye])
        if (photograph := result.of_eye(eye)) and photograph.assessment:
            for ratio in RATIOS:
                value = round(getattr(photograph.assessment.profile, ratio), 3)
                yield PublishedFigure(measure=ratio, eye=eye, value=value)
        if pressure := clinical.pressure(eye):
            yield PublishedFigure(measure="pressure", eye=eye, value=pressure, method=clinical.method(eye))


def _referral(result: Result, before: PublishedReferral | None) -> PublishedReferral | None:
    if referral := result.referral:
        status, made_at = ENDED.get(referral.state, "active"), referral.created_at
        return PublishedReferral(
            status=status, reason=referral.reason, priority=referral.priority, made_at=made_at
        )
    if before is None or before.status == "entered-in-error":
        return before
    return before.model_copy(update={"status": "revoked" if result.decision else "entered-in-error"})


def _withdraw(publication: Publication, old: Published) -> bool:
    new = _with_report(old, None, [])
    new.referral = old.referral and old.referral.model_copy(update={"status": "entered-in-error"})
    return _store(publication, old, new, renamed=False)


def _with_report(old: Published, report: PublishedReport | None, figures: list[PublishedFigure]) -> Published:
    merged = {(one.eye, one.measure): one.model_copy(update={"value": None}) for one in old.figures}
    merged |= {(one.eye, one.measure): one for one in figures}
    return old.model_copy(update={"report": report, "figures": list(merged.values())})


def _store(publication: Publication, old: Published, new: Published, renamed: bool) -> bool:
    if new == old and not renamed:
        return False
    redated = new.visit_date != old.visit_date
    if (new.report, new.figures) != (old.report, old.figures) or (new.report and (renamed or redated)):
        new.edition, new.issued_at = old.edition + 1, now()
    publication.content, publication.changed_at = new.model_dump(mode="json"), now()
    publication.version += 1
    return True


def _queue(db: Session, changed: Sequence[Result]) -> None:
    """For the destinations that the site had when it was decided, and any that has had the study before."""
    if not changed or not (links := db.scalars(sa.select(DestinationSite)).all()):
        return
    had = defaultdict(set)
    for study_id, destination_id in db.execute(
        sa.select(DeliveryJob.study_id, DeliveryJob.destination_id)
        .join(ResultDestination, ResultDestination.id == DeliveryJob.destination_id)
        .where(DeliveryJob.study_id.in_([one.study.id for one in changed]))
        .where(ResultDestination.removed_at.is_(None))
    ):
        had[study_id].add(destination_id)
    for result in changed:
        study, made = result.study, [one.created_at for one in (result.decision, result.referral) if one]
        own = {
            link.destination_id
            for link in links
            if link.site_id == study.site_id and made and link.created_at <= max(made)
        }
        db.add_all(DeliveryJob(destination_id=one, study_id=study.id) for one in sorted(own | had[study.id]))
