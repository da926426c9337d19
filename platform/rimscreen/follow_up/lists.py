"""The failsafe lists: what each is called, who sees it, and how long a row may stay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy.orm import Session

from rimscreen.accounts.permissions import (
    Permission,
    may_contact_patients,
    may_oversee_queue,
    may_settle_identities,
    not_allowed,
)
from rimscreen.accounts.tables import User
from rimscreen.follow_up import queries
from rimscreen.records.comparisons import MISMATCHES

FOLLOW_UP, GRADING, FILES = "Referrals and recalls", "Grading", "Files and identities"
LETTERS, CONNECTIONS = "Letters", "Connections"


@dataclass(frozen=True)
class List:
    group: str
    title: str
    advice: str
    rows: Callable[[Session, User], queries.Rows]
    days: int = 0  # allowed, unless each row brings its own deadline
    dismissible: bool = False
    ids: str | None = None  # what events call its rows, if they have no study

    @property
    def allowance(self) -> timedelta:
        return timedelta(days=self.days)

    @property
    def permission(self) -> Permission:
        if self.group == LETTERS:
            return may_contact_patients
        return may_settle_identities if self.group == FILES else may_oversee_queue

    def named(self, rows: Sequence[Any]) -> dict[str, list[int]]:
        """Some of its rows, as the details of an event."""
        if self.ids:
            return {self.ids: [row.id for row in rows]}
        return {"study_ids": [row.study_id for row in rows if row.study_id]}


SEND = "Send the study's report to the eye clinic, and mark it as sent."
OPEN = "A senior opens each and settles it. They then see its study's grades, so cannot grade it blind."

LISTS = {
    "urgent-referrals": List(FOLLOW_UP, "Urgent referrals to send", SEND, queries.urgent_referrals, 1),
    "referrals": List(FOLLOW_UP, "Referrals to send", SEND, queries.referrals, 7),
    "sent": List(
        FOLLOW_UP,
        "Referrals not yet attended",
        "Ask the eye clinic whether the patient came. If they never will, close it with the reason.",
        queries.sent,
    ),
    "withdrawn": List(
        FOLLOW_UP,
        "Withdrawn referrals: tell the eye clinic",
        "Each was sent, and has since been withdrawn. Tell the eye clinic, and record that you have.",
        queries.withdrawn,
        2,
    ),
    "recalls": List(
        FOLLOW_UP,
        "Ungradable: recalls to book",
        "Book the patient for new photographs. If those are ungradable too, the patient is referred.",
        queries.recalls,
        14,
    ),
    "booked": List(
        FOLLOW_UP,
        "Recalls booked",
        "Each leaves the list when the patient's new photographs arrive.",
        queries.booked,
    ),
    "letters": List(
        LETTERS,
        "Results not yet sent",
        "Print each site's letters, post them, and mark the mailing as sent.",
        queries.unsent_letters,
        7,
    ),
    "urgent": List(GRADING, "Urgent findings", OPEN, queries.urgent_flags, 1),
    "flags": List(GRADING, "Other flags for a senior", OPEN, queries.other_flags, 7),
    "corrected-pressures": List(
        GRADING,
        "Referred for a pressure that was since corrected",
        "A senior opens each study, and withdraws its referral or puts the pressure back.",
        queries.corrected_pressures,
        2,
    ),
    "grading": List(
        GRADING,
        "Waiting for a grade",
        "Graders get overdue studies before the rest, and those that you put first before all.",
        queries.to_grade,
    ),
    "arbitration": List(
        GRADING,
        "Waiting for arbitration",
        "Two graders differ. Seniors get these in their queue.",
        queries.to_arbitrate,
    ),
    "stranded": List(
        GRADING,
        "Studies that nobody may grade",
        "Everyone at the site has graded these, has seen their scores, or is kept back to arbitrate. An "
        "administrator can add a grader or a senior, or choose single grading.",
        queries.stranded,
    ),
    "held": List(
        FILES,
        "Held files",
        "Nothing is analysed until you say whose it is. Each change can be undone.",
        queries.held,
        2,
        ids="line_ids",
    ),
    "no-file": List(
        FILES,
        "Manifest rows with no usable file",
        "Ask the clinic to send the photograph. The row leaves the list when it arrives.",
        queries.without_file,
        7,
        dismissible=True,
        ids="row_ids",
    ),
    "refused": List(
        FILES,
        "Refused files",
        "Ask the clinic to send the photograph again. A file that names its patient then leaves the list.",
        queries.refused,
        7,
        dismissible=True,
        ids="line_ids",
    ),
    "failed": List(
        FILES,
        "Failed analyses",
        "Their studies go to graders without the model's answer.",
        queries.failed,
        2,
        dismissible=True,
    ),
    "mistakes": List(
        FILES,
        "Reported mistakes",
        "A move can be undone, and sends the studies that it affects to graders again.",
        queries.mistakes,
        2,
    ),
    MISMATCHES: List(
        FILES,
        "Photographs unlike the patient's earlier ones",
        "Their vessels match no earlier visit's, so either visit may be another person's, or have its eyes "
        "swapped. Look at both. Move what is wrong, or dismiss it if they are one person's.",
        queries.mismatches,
        2,
        dismissible=True,
    ),
    "twins": List(
        FILES,
        "One person or two",
        "Two records have one id. While they share a register, a file that could be either's is held.",
        queries.twins,
        14,
        ids="twins_ids",
    ),
    "unidentified": List(
        FILES,
        "Unidentified studies",
        "Their results can reach nobody until you attach them to a patient.",
        queries.unidentified,
        2,
        dismissible=True,
    ),
    "unphotographed": List(
        FILES,
        "Examined, but not photographed",
        "The visit has clinical data and no photograph, so it has no result. Ask the clinic for them.",
        queries.unphotographed,
        2,
        dismissible=True,
    ),
    "one-eye": List(
        FILES,
        "One eye only",
        "Ask the clinic for the other eye, or record that it is absent. Otherwise the patient is recalled.",
        queries.one_eye,
        2,
    ),
    "analysing": List(
        FILES,
        "Being analysed",
        "Each goes to graders when its batch has closed and its photographs are analysed.",
        queries.analysing,
        1,
    ),
    "quiet-sources": List(
        CONNECTIONS,
        "Sources that have gone quiet",
        "Ask the clinic whether it has photographed anyone since. If so, those files have not reached us.",
        queries.quiet_sources,
        1,
        ids="source_ids",
    ),
    "undelivered": List(
        CONNECTIONS,
        "Results not delivered",
        "Each is tried again until it arrives. If it cannot wait, send the study's report in another way.",
        queries.undelivered,
        1,
        dismissible=True,
    ),
}


def lists_of(user: User) -> dict[str, List]:
    return {name: one for name, one in LISTS.items() if one.permission(user)}


def get_list(user: User, name: str) -> List:
    if name not in lists_of(user):
        raise not_allowed(user)
    return LISTS[name]
