"""The form that the study page and the chair-side page share."""

from flask import request

from rimscreen.grading.pressure import rests_on_pressure
from rimscreen.pathway import examining
from rimscreen.pathway.examining import ClinicalEntry
from rimscreen.records.examinations import Clinical, has_raised_pressure
from rimscreen.web import current, forms


def save_form(study_id: int) -> str:
    """Returns what the pressure now means for the patient, if anything."""
    cleared = {name: None for name in Clinical.model_fields if request.form.get(name) == ""}
    with current.transaction() as db:
        study = examining.enter(
            db, current.user(), study_id, forms.read(ClinicalEntry, **cleared), forms.seen()
        )
        if study.purpose != "screening":
            return ""
        if has_raised_pressure(db, study.id):
            return " The pressure is raised, so the patient is referred whatever the photographs show."
        return (
            " The referral for the earlier pressure stands until a senior withdraws it."
            * rests_on_pressure(db, study)
        )
