"""Who may do what, and at which sites."""

from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from rimscreen.accounts.tables import Membership, User
from rimscreen.core.problems import Forbidden

Permission = Callable[[User], bool]


def any_user(user: User) -> bool:
    return True


def may_upload(user: User) -> bool:
    return user.holds("uploader", "admin")


def may_enter_clinical(user: User) -> bool:
    return user.holds("uploader", "senior", "manager", "admin")


def may_read_batches(user: User) -> bool:
    return user.holds("uploader", "manager", "admin")


def may_read_studies(user: User) -> bool:
    return user.holds("grader", "senior", "manager", "admin")


def may_see_scores(user: User) -> bool:
    """Outlines, measurements and risk, without first giving an impression."""
    return user.holds("manager", "admin")


def may_read_reports(user: User) -> bool:
    return user.holds("manager", "admin")


def may_audit(user: User) -> bool:
    return user.holds("manager", "admin")


def may_look_back(user: User) -> bool:
    return user.holds("manager", "admin")


def may_settle_identities(user: User) -> bool:
    return user.holds("manager", "admin")


def may_contact_patients(user: User) -> bool:
    """Send their letters, and see who is due again."""
    return user.holds("manager", "admin")


def may_grade(user: User) -> bool:
    return user.holds("grader", "senior", "admin")


def may_arbitrate(user: User) -> bool:
    """And amend outcomes, and settle flags. No new role lets a trainee do that before they are signed off."""
    return user.holds("senior", "admin") and not user.trainee


def may_read_again(user: User) -> bool:
    """Give a second grade, which may be the last."""
    return may_grade(user) and not user.trainee


def may_oversee_queue(user: User) -> bool:
    return user.holds("senior", "manager", "admin")


def may_administer(user: User) -> bool:
    return user.holds("admin")


def may_make_tokens(user: User) -> bool:
    """A token needs no second factor, and never locks."""
    return user.makes_tokens or may_administer(user)


def not_allowed(user: User) -> Forbidden:
    return Forbidden(f"The role{'s' * (len(user.roles) > 1)} {', '.join(user.roles)} may not do this.")


def at_sites_of(user: User, site_id: InstrumentedAttribute[int]) -> sa.ColumnElement[bool]:
    """The condition that every query made for a user must have."""
    if may_administer(user):
        return sa.true()
    return site_id.in_(sa.select(Membership.site_id).where(Membership.user_id == user.id))
