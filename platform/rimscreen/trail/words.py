"""What pages call events."""

from rimscreen.audit.tables import EventKind

ACTORS = {
    "command_line": "The server's command line",
    "dicom": "The DICOM listener",
    "provider": "The hospital's login",
    "sweeper": "Rimscreen",
    "visitor": "A visitor",
    "worker": "A worker",
}
# The others read well enough as they are.
ACTIONS: dict[EventKind, str] = {
    "answers_applied": "Hospital's spreadsheet applied",
    "answers_previewed": "Hospital's spreadsheet previewed",
    "corrections_exported": "Corrected outlines exported",
    "due_exported": "List of who is due exported",
    "due_listed": "List of who is due viewed",
    "deliveries_queued": "Earlier results queued for a destination",
    "eye_changed": "Photograph's eye changed",
    "failsafe_exported": "Failsafe list exported",
    "failsafe_listed": "Failsafe list viewed",
    "follow_up_recorded": "Referral or recall updated",
    "group_mapped": "Group's roles and sites set",
    "held_settled": "Held file settled",
    "jobs_retried": "Analyses queued again",
    "letters_repeated": "Letter owed again",
    "letters_told": "Result told without a letter",
    "look_back_started": "Look-back started",
    "look_back_stopped": "Look-back stopped",
    "look_back_viewed": "Look-back's changes viewed",
    "opt_out_set": "Research opt-out changed",
    "mismatch_found": "Photographs matched no earlier visit",
    "provider_changed": "Hospital login settings changed",
    "provider_linked": "Account linked to the hospital's login",
    "protocol_changed": "Grading settings changed",
    "record_downloaded": "Patient's whole record downloaded",
    "results_fetched": "Results read over FHIR",
    "review_viewed": "Study viewed for grading",
    "round_started": "Study sent for grading",
    "row_dismissed": "Failsafe rows dismissed",
    "row_restored": "Failsafe rows put back",
    "studies_listed": "List of studies viewed",
    "trail_exported": "Audit trail exported",
    "trail_searched": "Audit trail searched",
    "user_invited": "Password link made",
    "visits_compared": "Comparison with earlier visits viewed",
    "wording_changed": "Letters' wording changed",
    "zone_set": "Time zone set",
}


def action(kind: EventKind) -> str:
    return ACTIONS.get(kind) or kind.replace("_", " ").capitalize()
