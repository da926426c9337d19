"""Which photographs are compared with which, and what is known of them.

Pairs follow from where the photographs are now, so a move, a merge or a change of eye leaves none stale.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.core.lookups import finds
from rimscreen.records.tables.comparisons import Alignment, Mismatch, Retracing
from rimscreen.records.tables.follow_up import Dismissal
from rimscreen.records.tables.studies import EYES, Photograph, Study
from rimscreen_models.results import Eye, Outlines

EARLIER_VISITS = 5
MOST_OF_AN_EYE = 8  # photographs in one visit, since the pairs grow with its square
MISMATCHES = "mismatches"  # the failsafe list


def earlier_than(study: Study, visits: Iterable[Study]) -> list[Study]:
    """Of its patient's visits, the latest first."""
    earlier = [
        visit
        for visit in visits
        if visit.visit_date and study.visit_date and visit.visit_date < study.visit_date
        if visit.placements and visit.purpose != "validation"
    ]
    return sorted(earlier, key=lambda visit: (visit.visit_date, visit.id), reverse=True)[:EARLIER_VISITS]


def comparable(study: Study, eye: Eye) -> list[Photograph]:
    """Those with a disc, the best first."""
    photographs = [one.photograph for one in study.placements if one.eye == eye]
    scored = [one for one in photographs if one.analyses and one.analyses[-1].status == "scored"]
    return sorted(scored, key=lambda one: -one.analyses[-1].quality)[:MOST_OF_AN_EYE]


def pairs_of(study: Study, visits: Iterable[Study]) -> Iterator[tuple[Photograph, Photograph]]:
    """Each of its photographs, with each earlier one of that eye."""
    for visit in earlier_than(study, visits):
        for eye in EYES:
            yield from ((one, other) for one in comparable(study, eye) for other in comparable(visit, eye))


@dataclass(frozen=True)
class Compared:
    """What workers have found of some visits' photographs."""

    alignments: dict[tuple[int, int], Alignment]
    retracings: Sequence[Retracing]

    @classmethod
    def of(cls, db: Session, visits: Iterable[Study]) -> "Compared":
        ids = [placement.photograph_id for visit in visits for placement in visit.placements]
        alignments = db.scalars(sa.select(Alignment).where(Alignment.photograph_id.in_(ids)))
        retracings = sa.select(Retracing).where(Retracing.photograph_id.in_(ids)).order_by(Retracing.id)
        return cls(
            {(one.photograph_id, one.earlier_id): one for one in alignments}, db.scalars(retracings).all()
        )

    def outlines(self, photograph: Photograph) -> dict[str, Outlines | None]:
        """By each model that has seen it."""
        found = {one.model: one.outlines for one in self.retracings if one.photograph_id == photograph.id}
        for analysis in photograph.analyses:
            found[analysis.model] = (analysis.reading["disc"] or {}).get("outlines")
        return {model: Outlines.model_validate(one) if one else None for model, one in found.items()}

    def by_one_model(self, later: Photograph, earlier: Photograph) -> dict[str, tuple[Outlines, Outlines]]:
        """Two models draw a cup differently, which would look like change."""
        theirs = self.outlines(earlier)
        return {
            model: (ours, other)
            for model, ours in self.outlines(later).items()
            if ours and (other := theirs.get(model))
        }


def mismatches() -> sa.Select[Mismatch]:
    """Those that stand. One whose study has been emptied or handed over is void before a worker ends it."""
    same = (Study.id == Mismatch.study_id) & (Study.patient_id == Mismatch.patient_id)
    standing = Mismatch.ended_at.is_(None) & Study.state.in_(["analysing", "ready"])
    return sa.select(Mismatch).join(Study, same).where(standing)


def in_doubt() -> sa.Select[int]:
    """The studies that match no earlier visit, of which nobody has yet said why."""
    dismissed = sa.select(Dismissal.id).filter_by(list_name=MISMATCHES, row_id=Mismatch.id, ended_at=None)
    return mismatches().with_only_columns(Mismatch.study_id).where(~finds(dismissed)).correlate(None)


def is_in_doubt(db: Session, study: Study) -> bool:
    its = in_doubt().where(Mismatch.patient_id == study.patient_id, Mismatch.study_id == study.id)
    return db.scalar(its) is not None
