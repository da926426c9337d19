from sqlalchemy.orm import Session

from rimscreen.audit.actions import Actor, record
from rimscreen.studies.tables import Round, Study


def start_round(db: Session, actor: Actor, study: Study, placement_ids: list[int]) -> None:
    study.round_number += 1
    if study.outcome != "refer":  # which stays in force until a senior withdraws it
        study.outcome = None
    db.add(Round(study_id=study.id, number=study.round_number, placement_ids=placement_ids))
    record(db, actor, "round_started", study.id, round=study.round_number)
