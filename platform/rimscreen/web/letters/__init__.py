from flask import request

from rimscreen.reports.letters.letterhead import MAX_LOGO_BYTES


def make_room_for_a_logo(*_: object) -> None:
    request.max_content_length = MAX_LOGO_BYTES
