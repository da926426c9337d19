"""The pictures that pages show, each with the record that it was seen."""

from collections.abc import Container

from rimscreen.accounts.tables import User
from rimscreen.core.keys import PictureSize
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway.pictures import find_picture, picture_of
from rimscreen.records.studies import get_photograph
from rimscreen.records.tables.intake import Line
from rimscreen.settling.queries import held_lines
from rimscreen.views.lately import was_just_shown
from rimscreen.views.shown import note_view, showing


def view_picture(
    programme: Programme, user: User, photograph_id: int, size: PictureSize, kept: Container[str]
) -> tuple[str, bytes | None]:
    """The photograph's digest, and its JPEG unless the user has kept that of the same digest."""
    with showing(programme, user) as db:
        photograph = get_photograph(db, user, photograph_id, elsewhere=True)
        study_id = photograph.placement.study_id if photograph.placement else None
        # A page's own view covers its pictures, so that a list does not cost a hundred writes.
        if not (study_id and was_just_shown(db, user, study_id)):
            note_view(db, "picture_viewed", study_id, photograph_id=photograph.id)
        return photograph.sha256, None if photograph.sha256 in kept else picture_of(
            programme, photograph, size
        )


def view_held_picture(programme: Programme, user: User, line_id: int, size: PictureSize) -> bytes:
    with showing(programme, user) as db:
        line = db.scalar(held_lines(user).where(Line.id == line_id))
        picture = find_picture(programme.objects, line.sha256, size) if line and line.sha256 else None
        if picture is None:
            raise NotFound("There is no such held file, or its picture has not been made yet.")
        if not was_just_shown(db, user, line_id, "line"):
            note_view(db, "picture_viewed", line_id=line_id)
        return picture
