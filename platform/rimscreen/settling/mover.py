"""Moving photographs between studies, so that no referral is left behind."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import User
from rimscreen.core.problems import Conflict
from rimscreen.pathway.placing import (
    lock_studies,
    note_moves,
    place,
    placement_of,
    placements_in,
    refresh,
    remove,
)
from rimscreen.records import follow_ups, letters, people
from rimscreen.records.moves import Move, Moves
from rimscreen.records.research import heed_opt_outs
from rimscreen.records.tables.changes import Change, ChangeKind
from rimscreen.records.tables.grading import Grade
from rimscreen.records.tables.intake import Line
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import EyeSource, Placement, Study
from rimscreen_models.results import Eye


class Mover:
    def __init__(self, db: Session, user: User, moves: Moves | None = None) -> None:
        self.db, self.user, self.moves = db, user, moves or Moves()
        self.touched: set[int] = set()

    def move(self, photograph_id: int, study: Study, eye: Eye | None, source: EyeSource | None) -> None:
        old = self._lock(photograph_id, study.id)
        self.moves.photographs.append(Move.of(photograph_id, old, study.id))
        # A study that only changes its patient is not graded again.
        if old is None or (old.study_id, old.eye, old.eye_source) != (study.id, eye, source):
            place(self.db, self.user, photograph_id, study.id, eye, source)

    def fill_in(self, patient: Patient, said: people.Person) -> None:
        if columns := people.fill_in(patient, said):
            self.moves.filled[patient.id] = columns

    def take_out(self, photograph_id: int) -> None:
        if old := self._lock(photograph_id):
            remove(self.db, photograph_id)
            follow_up = follow_ups.current(self.db, old.study_id)
            suspected = self._has_grade(old.study_id, (Grade.outcome == "refer") | Grade.urgent)
            if suspected or (follow_up and follow_up.track == "referral"):
                raise Conflict("Its study has been referred. Move it to the right patient instead.")

    def hand_over(self, study: Study, patient_id: int) -> None:
        """The whole study, with its grades."""
        study.patient_id = patient_id
        self.moves.study_ids.append(study.id)
        placements = placements_in(self.db, study.id)
        if not placements:  # a photograph's move would say so
            self.touched.add(study.id)
            letters.heed(self.db, study.id)
        for old in placements:
            self.move(old.photograph_id, study, old.eye, old.eye_source)

    def finish(
        self, kind: ChangeKind, site_id: int, line: Line | None = None, patient: Patient | None = None
    ) -> Change:
        self.db.flush()
        change = Change(
            site_id=site_id,
            author_id=self.user.id,
            kind=kind,
            line_id=line.id if line else None,
            held_for=line.reason if line else None,
            patient_id=patient.id if patient else None,
            details=self.moves.model_dump(),
        )
        self.db.add(change)
        self.db.flush()
        note_moves(self.db, self.user, change, self.moves)
        refresh(self.db, self.user, Study.id.in_(self.touched))
        heed_opt_outs(
            self.db, Study.id.in_(self.touched) | Study.patient_id.in_([self.moves.into_patient_id])
        )
        return change

    def _lock(self, photograph_id: int, *study_ids: int) -> Placement | None:
        its_study = sa.select(Placement.study_id).filter_by(photograph_id=photograph_id, replaced_at=None)
        involved = {*self.db.scalars(its_study), *study_ids}
        lock_studies(self.db, Study.id.in_(involved))
        self.touched |= involved
        return placement_of(self.db, photograph_id)

    def _has_grade(self, study_id: int, which: sa.ColumnElement[bool]) -> bool:
        """Final or not."""
        return bool(self.db.scalar(sa.select(sa.exists().where(Grade.study_id == study_id, which))))
