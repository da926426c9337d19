"""Those whom a search of studies would miss, since they have no photograph."""

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import at_sites_of
from rimscreen.accounts.tables import Site, User
from rimscreen.records.register import records_called, survivors
from rimscreen.records.search import patients_like
from rimscreen.records.tables.intake import NOT_SCREENING, Line, ManifestRow
from rimscreen.records.tables.patients import Patient, key_of
from rimscreen.records.tables.studies import Study

MOST = 50


class Unphotographed(BaseModel):
    id: int | None = Field(description="None if only a manifest or a file names them.")
    identifier: str
    name: str | None
    site: str


def search_unphotographed(db: Session, user: User, text: str) -> list[Unphotographed]:
    def has_photographs(patient_id: int | sa.SQLColumnExpression[int]) -> sa.Exists:
        return sa.exists().where(Study.patient_id == patient_id, Study.state != "empty")

    kept = sa.func.coalesce(Patient.merged_into_id, Patient.id)
    like = sa.select(Patient).where(patients_like(text), at_sites_of(user, Patient.site_id))
    records = db.scalars(like.where(Patient.erased_at.is_(None), ~has_photographs(kept)).limit(MOST))
    return [
        Unphotographed(id=one.id, identifier=one.identifier, name=one.name, site=one.site.name)
        for one in survivors(db, records.all())
        if not db.scalar(sa.select(has_photographs(one.id)))
    ] + _unregistered(db, user, text)


def _unregistered(db: Session, user: User, identifier: str) -> list[Unphotographed]:
    """These are found by their whole id alone."""
    found = {}
    for said, name in ((Line, sa.null()), (ManifestRow, ManifestRow.patient_name)):
        named = sa.select(Site, said.patient_identifier, name).join_from(Site, said, said.site_id == Site.id)
        named = named.where(said.patient_key == (key_of(identifier) or ""), at_sites_of(user, Site.id))
        named = named.where(said.batch_id.not_in(NOT_SCREENING))
        for site, stated, stated_name in db.execute(named.limit(MOST)):
            found[site] = Unphotographed(id=None, identifier=stated, name=stated_name, site=site.name)
    return [one for site, one in found.items() if not records_called(db, site.id, identifier)]
