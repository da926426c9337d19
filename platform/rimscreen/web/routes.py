"""Every blueprint."""

import rimscreen.web.accounts.api
import rimscreen.web.accounts.login_pages
import rimscreen.web.accounts.pages
import rimscreen.web.accounts.provider_pages
import rimscreen.web.accounts.second_factor_pages
import rimscreen.web.accounts.settings_pages
import rimscreen.web.audit.api
import rimscreen.web.audit.pages
import rimscreen.web.chair.api
import rimscreen.web.chair.pages
import rimscreen.web.clinical.api
import rimscreen.web.clinical.pages
import rimscreen.web.destinations.api
import rimscreen.web.destinations.fhir_api
import rimscreen.web.destinations.pages
import rimscreen.web.due.api
import rimscreen.web.due.pages
import rimscreen.web.failsafe.answer_api
import rimscreen.web.failsafe.answer_pages
import rimscreen.web.failsafe.api
import rimscreen.web.failsafe.look_back_api
import rimscreen.web.failsafe.look_back_pages
import rimscreen.web.failsafe.pages
import rimscreen.web.intake.api
import rimscreen.web.intake.pages
import rimscreen.web.intake.reading_api
import rimscreen.web.intake.receipt_api
import rimscreen.web.letters.api
import rimscreen.web.letters.pages
import rimscreen.web.letters.wording_api
import rimscreen.web.letters.wording_pages
import rimscreen.web.models.api
import rimscreen.web.models.pages
import rimscreen.web.operations.api
import rimscreen.web.operations.pages
import rimscreen.web.operations.probe_pages
import rimscreen.web.operations.zone_api
import rimscreen.web.operations.zone_pages
import rimscreen.web.patients.api
import rimscreen.web.patients.erasure_api
import rimscreen.web.patients.pages
import rimscreen.web.patients.register_api
import rimscreen.web.patients.register_pages
import rimscreen.web.patients.settle_api
import rimscreen.web.patients.settle_pages
import rimscreen.web.reports.api
import rimscreen.web.reports.export_api
import rimscreen.web.reports.pages
import rimscreen.web.reports.study_api
import rimscreen.web.rescores.api
import rimscreen.web.rescores.pages
import rimscreen.web.review.api
import rimscreen.web.review.oversight_api
import rimscreen.web.review.oversight_pages
import rimscreen.web.review.pages
import rimscreen.web.rights.api
import rimscreen.web.rights.pages
import rimscreen.web.sources.api
import rimscreen.web.sources.dicomweb_api
import rimscreen.web.sources.folder_api
import rimscreen.web.sources.pages
import rimscreen.web.studies.api
import rimscreen.web.studies.pages
import rimscreen.web.training.api
import rimscreen.web.training.pages

PAGES = [
    rimscreen.web.accounts.login_pages.blueprint,
    rimscreen.web.accounts.pages.blueprint,
    rimscreen.web.accounts.provider_pages.blueprint,
    rimscreen.web.accounts.second_factor_pages.blueprint,
    rimscreen.web.accounts.settings_pages.blueprint,
    rimscreen.web.audit.pages.blueprint,
    rimscreen.web.chair.pages.blueprint,
    rimscreen.web.clinical.pages.blueprint,
    rimscreen.web.destinations.fhir_api.blueprint,
    rimscreen.web.destinations.pages.blueprint,
    rimscreen.web.due.pages.blueprint,
    rimscreen.web.failsafe.answer_pages.blueprint,
    rimscreen.web.failsafe.look_back_pages.blueprint,
    rimscreen.web.failsafe.pages.blueprint,
    rimscreen.web.intake.pages.blueprint,
    rimscreen.web.letters.pages.blueprint,
    rimscreen.web.letters.wording_pages.blueprint,
    rimscreen.web.models.pages.blueprint,
    rimscreen.web.operations.pages.blueprint,
    rimscreen.web.operations.probe_pages.blueprint,
    rimscreen.web.operations.zone_pages.blueprint,
    rimscreen.web.patients.pages.blueprint,
    rimscreen.web.patients.register_pages.blueprint,
    rimscreen.web.patients.settle_pages.blueprint,
    rimscreen.web.reports.pages.blueprint,
    rimscreen.web.rescores.pages.blueprint,
    rimscreen.web.review.oversight_pages.blueprint,
    rimscreen.web.review.pages.blueprint,
    rimscreen.web.rights.pages.blueprint,
    rimscreen.web.sources.dicomweb_api.blueprint,
    rimscreen.web.sources.pages.blueprint,
    rimscreen.web.studies.pages.blueprint,
    rimscreen.web.training.pages.blueprint,
]
API = [
    rimscreen.web.accounts.api.blueprint,
    rimscreen.web.audit.api.blueprint,
    rimscreen.web.chair.api.blueprint,
    rimscreen.web.clinical.api.blueprint,
    rimscreen.web.destinations.api.blueprint,
    rimscreen.web.due.api.blueprint,
    rimscreen.web.failsafe.answer_api.blueprint,
    rimscreen.web.failsafe.api.blueprint,
    rimscreen.web.failsafe.look_back_api.blueprint,
    rimscreen.web.intake.api.blueprint,
    rimscreen.web.intake.reading_api.blueprint,
    rimscreen.web.intake.receipt_api.blueprint,
    rimscreen.web.letters.api.blueprint,
    rimscreen.web.letters.wording_api.blueprint,
    rimscreen.web.models.api.blueprint,
    rimscreen.web.operations.api.blueprint,
    rimscreen.web.operations.zone_api.blueprint,
    rimscreen.web.patients.api.blueprint,
    rimscreen.web.patients.erasure_api.blueprint,
    rimscreen.web.patients.register_api.blueprint,
    rimscreen.web.patients.settle_api.blueprint,
    rimscreen.web.reports.api.blueprint,
    rimscreen.web.reports.export_api.blueprint,
    rimscreen.web.reports.study_api.blueprint,
    rimscreen.web.rescores.api.blueprint,
    rimscreen.web.review.api.blueprint,
    rimscreen.web.review.oversight_api.blueprint,
    rimscreen.web.rights.api.blueprint,
    rimscreen.web.sources.api.blueprint,
    rimscreen.web.sources.folder_api.blueprint,
    rimscreen.web.studies.api.blueprint,
    rimscreen.web.training.api.blueprint,
]
