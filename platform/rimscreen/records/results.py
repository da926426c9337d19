"""A study's result. Every page, PDF, trend and export reads it here, unmasked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NotRequired, TypedDict, cast

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.records.outlines import assessment_of
from rimscreen.records.tables.analyses import Analysis
from rimscreen.records.tables.decisions import Decision
from rimscreen.records.tables.follow_up import FollowUp
from rimscreen.records.tables.grading import Correction
from rimscreen.records.tables.studies import Outcome, Photograph, Placement, Study
from rimscreen_models.results import Assessment, Eye, Outlines


class Pin(TypedDict):
    """One photograph, as a decision found it."""

    photograph_id: int
    eye: Eye | None
    analysis_id: int | None
    correction_id: int | None
    assessment: NotRequired[dict[str, Any]]  # where it is not the analysis's own


@dataclass(frozen=True)
class Measured:
    """A photograph, with the analysis and the grader's correction that count for it."""

    photograph: Photograph
    eye: Eye | None
    analysis: Analysis | None
    correction: Correction | None
    pinned: dict[str, Any] | None = None

    @cached_property
    def outlines(self) -> Outlines | None:
        """A grader's own, in photograph coordinates."""
        drawn = self.correction and self.correction.outlines
        return Outlines.model_validate(drawn) if drawn else None

    @cached_property
    def assessment(self) -> Assessment | None:
        if self.pinned:
            return Assessment.model_validate(self.pinned)
        turned = bool(self.correction and self.correction.turned)
        return assessment_of(self.analysis, self.eye, self.outlines, turned) if self.analysis else None

    def pin(self) -> Pin:
        analysis, correction = self.analysis, self.correction
        pin = Pin(
            photograph_id=self.photograph.id,
            eye=self.eye,
            analysis_id=analysis.id if analysis else None,
            correction_id=correction.id if correction else None,
        )
        if analysis and (correction or self.eye != analysis.eye) and self.assessment:
            pin["assessment"] = self.assessment.model_dump(mode="json")
        return pin


@dataclass(frozen=True)
class Result:
    study: Study
    decisions: Sequence[Decision]  # all that it has had, oldest first
    corrections: Sequence[Correction]
    follow_up: FollowUp | None

    @property
    def decision(self) -> Decision | None:
        """The one in force. A new round leaves it standing."""
        return self.decisions[-1] if self.decisions and self.decisions[-1].outcome else None

    @property
    def outcome(self) -> Outcome | None:
        return self.decision.outcome if self.decision else None

    @property
    def referral(self) -> FollowUp | None:
        return self.follow_up if self.follow_up and self.follow_up.track == "referral" else None

    @cached_property
    def photographs(self) -> list[Measured]:
        """As they were decided on, or with no decision, as they are. An eye's first stands for it."""
        if self.decision is None:
            return measured(self.study.placements, self.corrections)
        return decided_on(self.decision, self.study.placements, self.corrections)

    def of_eye(self, eye: Eye) -> Measured | None:
        return next((one for one in self.photographs if one.eye == eye), None)


def result_of(db: Session, study: Study) -> Result:
    return results_of(db, [study])[study.id]


def results_of(db: Session, studies: Sequence[Study]) -> dict[int, Result]:
    """In a fixed number of queries, if the studies came with their photographs and analyses."""
    ids = [study.id for study in studies]
    decisions, corrections = defaultdict(list), defaultdict(list)
    for decision in db.scalars(sa.select(Decision).where(Decision.study_id.in_(ids)).order_by(Decision.id)):
        decisions[decision.study_id].append(decision)
    for one in db.scalars(sa.select(Correction).where(Correction.study_id.in_(ids)).order_by(Correction.id)):
        corrections[one.study_id].append(one)
    current = sa.select(FollowUp).where(FollowUp.study_id.in_(ids), FollowUp.ended_at.is_(None))
    follow_ups = {one.study_id: one for one in db.scalars(current)}
    return {
        study.id: Result(study, decisions[study.id], corrections[study.id], follow_ups.get(study.id))
        for study in studies
    }


def decided_on(
    decision: Decision, placements: Iterable[Placement], corrections: Iterable[Correction]
) -> list[Measured]:
    """But for any that has left the study, and so may be someone else's."""
    photographs = {placement.photograph_id: placement.photograph for placement in placements}
    drawn: dict[int | None, Correction] = {correction.id: correction for correction in corrections}
    return [
        Measured(
            photograph,
            pin["eye"],
            next((one for one in photograph.analyses if one.id == pin["analysis_id"]), None),
            drawn.get(pin["correction_id"]),
            pin.get("assessment"),
        )
        for pin in cast(list[Pin], decision.pins)
        if (photograph := photographs.get(pin["photograph_id"]))
    ]


def measured(
    placements: Iterable[Placement], corrections: Sequence[Correction], decided: Iterable[Measured] = ()
) -> list[Measured]:
    """Each by its latest analysis and correction, unless it is among those `decided` on."""
    fixed = {(one.photograph.id, one.eye): one for one in decided}
    found = []
    for placement in placements:
        photograph = placement.photograph
        kept = kept_corrections(corrections, photograph.id)
        analysis = photograph.analyses[-1] if photograph.analyses else None
        latest = Measured(photograph, placement.eye, analysis, kept[-1] if kept else None)
        found.append(fixed.get((photograph.id, placement.eye), latest))
    eyes = [one.eye for one in found]
    return found if len(set(eyes)) == len(eyes) else sorted(found, key=_concern, reverse=True)


def kept_corrections(corrections: Iterable[Correction], photograph_id: int) -> list[Correction]:
    """Each grader's latest, unless it went back to the model's. The last of them counts."""
    latest = {one.grader_id: one for one in corrections if one.photograph_id == photograph_id}
    return sorted(
        (one for one in latest.values() if one.turned or one.outlines or one.overrules),
        key=lambda one: one.id,
    )


def _concern(one: Measured) -> tuple[bool, float, float]:
    """The riskiest photograph stands for an eye, so a worrying one is never hidden behind a better one."""
    quality = one.analysis.quality if one.analysis else -1
    if one.assessment is None:
        return False, -1, quality
    return one.assessment.suggestion == "refer", one.assessment.risk, quality
