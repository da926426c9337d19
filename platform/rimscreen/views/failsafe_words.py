"""What pages call things."""

from rimscreen.records.tables.follow_up import Closure, Excuse, Step

STEPS: dict[Step, str] = {
    "booked": "Book",
    "sent": "Mark as sent",
    "attended": "Mark as attended",
    "closed": "Close",
    "reopened": "Reopen",
    "told": "Mark as told",
}
CLOSURES: dict[Closure, str] = {
    "declined": "The patient declined",
    "no_show": "Did not come, after reminders",
    "unreachable": "Cannot be reached",
    "under_care": "Already under an eye clinic",
    "moved_away": "Moved away",
    "died": "Died",
    "not_needed": "No longer needed",
    "other": "Other, as noted",
}
EXCUSES: dict[Excuse, str] = {
    "not_needed": "Other photographs are enough",
    "not_photographed": "The patient was not photographed",
    "asked_back": "The patient has been asked back",
    "unidentifiable": "Nobody can tell whose it is",
    "not_a_patient": "It is no patient's photograph",
    "same_person": "Both visits are of the same person",
    "sent_otherwise": "The result was sent in another way",
}
