"""The pictures that pages show, each with the record that it was seen."""

from rimscreen.accounts.tables import User
from rimscreen.core.keys import PictureSize
from rimscreen.core.problems import NotFound
from rimscreen.core.programme import Programme
from rimscreen.pathway.pictures import find_picture
from rimscreen.records.tables.intake import Line
from rimscreen.settling.queries import held_lines
from rimscreen.views.lately import was_just_shown
from rimscreen.views.shown import note_view, showing


def view_held_picture(programme: Programme, user: User, line_id: int, size: PictureSize) -> bytes:
    with showing(programme, user) as db:
        line = db.scalar(held_lines(user).where(Line.id == line_id))
        picture = find_picture(programme.objects, line.sha256, size) if line and line.sha256 else None
        if picture is None:
            raise NotFound("There is no such held file, or its picture has not been made yet.")
        if not was_just_shown(db, user, line_id, "line"):
            note_view(db, "picture_viewed", line_id=line_id)
        return picture
