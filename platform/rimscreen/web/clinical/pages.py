from apiflask import APIBlueprint
from flask import url_for
from flask.typing import ResponseReturnValue

from rimscreen.accounts.permissions import may_arbitrate, may_enter_clinical
from rimscreen.pathway import examining
from rimscreen.pathway.examining import Withdrawal
from rimscreen.records.examinations import METHODS
from rimscreen.records.tables.studies import Study
from rimscreen.views.clinical import ANSWERS, ClinicalView, clinical_lines, present_clinical
from rimscreen.web import current, forms
from rimscreen.web.access import requires
from rimscreen.web.clinical import save_form

blueprint = APIBlueprint("clinical", __name__, enable_openapi=False)
blueprint.add_app_template_global(clinical_lines)
blueprint.add_app_template_global(examining.clinical_facts)
blueprint.add_app_template_global(METHODS.items, "pressure_methods")
blueprint.add_app_template_global(ANSWERS.items, "clinical_questions")


@blueprint.app_template_global()
def clinical_in(study_id: int) -> ClinicalView:
    """For a study that the page has already been allowed to show."""
    return present_clinical(current.reader(), study_id)


@blueprint.post("/studies/<id:study_id>/clinical")
@requires(may_enter_clinical)
def save(study_id: int) -> ResponseReturnValue:
    return forms.done(f"The clinical data is saved.{save_form(study_id)}", _page_of(study_id))


@blueprint.post("/studies/<id:study_id>/clinical/withdrawal")
@requires(may_arbitrate)
def withdraw(study_id: int) -> ResponseReturnValue:
    with current.transaction() as db:
        examining.withdraw_referral(db, current.user(), study_id, forms.read(Withdrawal))
    return forms.done("The referral is withdrawn.", _page_of(study_id))


def _page_of(study_id: int) -> str:
    """With neither a photograph nor a referral, a study has none."""
    if current.reader().get_one(Study, study_id, populate_existing=True).state == "empty":
        return url_for("home")
    return url_for("studies.show", study_id=study_id)
