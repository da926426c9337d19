"""Versions side by side, on the same eyes of one camera."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.proving import references
from rimscreen.proving.references import ReferenceName
from rimscreen.reports.statistics import Estimate, roc, share

REFERENCES: dict[ReferenceName, tuple[str, str]] = {
    "validation": (
        "Validation sets",
        "The fairest reference, if cases and healthy eyes were photographed alike and were diagnosed without "
        "the model. A set of clear cases flatters every version. Each photograph counts.",
    ),
    "hospital": (
        "The hospital's diagnoses",
        "Only the referred reach a hospital. Cases that everyone missed are absent, so sensitivity is too "
        "high, most of all for the version in force. The healthy eyes here looked suspicious, so specificity "
        "is too low. Suspects are left out.",
    ),
    "graders": (
        "Graders' unassisted grades",
        "The first grader's answer before the model was shown. It covers every kind of eye, but it is one "
        "person's first look: their mistakes count against the model, and a case that both miss is not seen.",
    ),
}


class VersionAccuracy(BaseModel):
    model: str
    auroc: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    cases_gained: int = Field(description="Those that it catches and the version in force misses.")
    cases_lost: int


class VersionComparison(BaseModel):
    reference: ReferenceName
    title: str
    bias: str
    eyes: int = Field(description="That every version has scored.")
    cases: int
    unscored: int = Field(description="Ungradable for a version, or not analysed by it yet.")
    taught: int = Field(description="Left out, since an adapted version learnt from their patients.")
    versions: list[VersionAccuracy] = Field(description="The one in force first.")


def compare(db: Session, camera: str, reference: ReferenceName, models: Sequence[str]) -> VersionComparison:
    every = references.eyes_in(db, references.latest(references.known(reference), camera))
    fair = references.unseen_by(db, models, every)
    by_eye = zip(fair, *(references.scores_by(db, model, fair) for model in models), strict=True)
    rows = [row for row in by_eye if None not in row]
    sample = references.sample_of([row[0] for row in rows])
    cases = np.array([row[0].glaucoma for row in rows], bool)
    scores = np.array([row[1:] for row in rows], float).reshape(len(rows), len(models), 2)
    risks, refers = scores[..., 0].T, scores[..., 1].T.astype(bool)
    versions = []
    for model, risk, caught in zip(models, risks, refers, strict=True):
        curve = roc(cases, risk, sample)
        versions.append(
            VersionAccuracy(
                model=model,
                auroc=curve.area if curve else None,
                sensitivity=share(caught[cases], sample[cases]),
                specificity=share(~caught[~cases], sample[~cases]),
                cases_gained=int((cases & caught & ~refers[0]).sum()),
                cases_lost=int((cases & ~caught & refers[0]).sum()),
            )
        )
    title, bias = REFERENCES[reference]
    return VersionComparison(
        reference=reference,
        title=title,
        bias=bias,
        eyes=len(rows),
        cases=int(cases.sum()),
        unscored=len(fair) - len(rows),
        taught=len(every) - len(fair),
        versions=versions,
    )
