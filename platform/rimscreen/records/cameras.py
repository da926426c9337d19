"""Cameras, as models are chosen and judged for them. Each site's photographs that name none count as one."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from rimscreen.accounts.tables import Site
from rimscreen.core.problems import NotFound
from rimscreen.records.tables.studies import Photograph

UNNAMED = "(not stated) at site "  # and its id, since a site can be renamed
CAMERA = sa.func.coalesce(Photograph.camera, UNNAMED + sa.cast(Photograph.site_id, sa.Text))


def cameras(db: Session) -> dict[str, str]:
    """Each that has sent a photograph, with what pages call it."""
    senders = db.execute(sa.select(Photograph.camera, Photograph.site_id).distinct()).all()
    sites = dict(db.execute(sa.select(Site.id, Site.name)).all())
    found = {
        camera or f"{UNNAMED}{site_id}": camera or f"Unnamed camera at {sites[site_id]}"
        for camera, site_id in senders
    }
    return dict(sorted(found.items(), key=lambda pair: pair[1].casefold()))


def camera_called(db: Session, camera: str) -> str:
    if (called := cameras(db).get(camera)) is None:
        raise NotFound("No photograph has come from that camera.")
    return called
