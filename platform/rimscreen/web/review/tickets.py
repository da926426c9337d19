"""A review's ticket. Only its own grader is given it, so it shows that a draft was entered on their page."""

from flask import current_app
from itsdangerous import Signer


def ticket_for(review_id: int) -> str:
    return _signer().get_signature(str(review_id)).decode()


def is_ticket_for(review_id: int, ticket: str | None) -> bool:
    return bool(ticket and _signer().verify_signature(str(review_id), ticket))


def _signer() -> Signer:
    return Signer(current_app.config["SECRET_KEY"], salt="draft")
