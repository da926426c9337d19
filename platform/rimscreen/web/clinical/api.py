from apiflask import APIBlueprint

from rimscreen.accounts.permissions import any_user, may_arbitrate, may_enter_clinical
from rimscreen.pathway import examining
from rimscreen.pathway.examining import ClinicalEntry, Withdrawal
from rimscreen.views.clinical import ClinicalView, view_clinical
from rimscreen.web import current
from rimscreen.web.access import requires

blueprint = APIBlueprint("clinical_api", __name__, tag="Clinical data")


@blueprint.get("/studies/<id:study_id>/clinical")
@blueprint.output(ClinicalView)
@requires(any_user)
def get_clinical(study_id: int) -> ClinicalView:
    """Get a visit's clinical data."""
    return view_clinical(current.programme(), current.user(), study_id)


@blueprint.post("/studies/<id:study_id>/clinical")
@blueprint.input(ClinicalEntry, arg_name="entry")
@blueprint.output(ClinicalView)
@requires(may_enter_clinical)
def enter_clinical(study_id: int, entry: ClinicalEntry) -> ClinicalView:
    """Enter or correct a visit's clinical data. A raised pressure refers the patient, even after grading."""
    with current.transaction() as db:
        examining.enter(db, current.user(), study_id, entry)
    return view_clinical(current.programme(), current.user(), study_id)


@blueprint.post("/studies/<id:study_id>/clinical/withdrawal")
@blueprint.input(Withdrawal, arg_name="withdrawal")
@blueprint.output(ClinicalView)
@requires(may_arbitrate)
def withdraw_referral(study_id: int, withdrawal: Withdrawal) -> ClinicalView:
    """Withdraw a referral for a pressure that has since been corrected."""
    with current.transaction() as db:
        examining.withdraw_referral(db, current.user(), study_id, withdrawal)
    return view_clinical(current.programme(), current.user(), study_id)
