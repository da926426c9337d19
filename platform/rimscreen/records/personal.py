"""What erasure does with each column of text, JSON or bytes. A test fails on one that is not named here.

A column whose type is a `Literal` holds only codes, and needs no entry.
"""

# Emptied for an erased patient, and refused afterwards.
WIPED: dict[str, tuple[str, ...]] = {
    "batches": ("patient_identifier", "patient_key", "pattern"),
    "changes": ("held_for",),
    "corrections": ("outlines",),
    "flags": ("note", "action"),
    "follow_up_steps": ("note",),
    "follow_ups": ("destination",),
    "grades": ("note",),
    "jobs": ("reason", "token"),
    "letters": ("content",),
    "manifest_rows": (
        *("file", "base_name", "folder_name", "fault", "extras"),
        *("patient_identifier", "patient_key", "patient_name", "birth_date"),
    ),
    "mistakes": ("note",),
    "patients": (
        "identifier",
        "key",
        "issuer",
        "name",
        "name_components",
        "folded_name",
        "birth_date",
        "sex",
        *("address", "language", "doctor", "doctor_address"),
    ),
    "photographs": (
        "sha256",
        "sop_instance_uid",
        "series_instance_uid",
        "study_instance_uid",
        "accession_number",
    ),
    "receipt_lines": (
        *("file", "key", "reason", "reason_code", "sha256", "fingerprint", "held"),
        *("patient_identifier", "patient_key", "issuer"),
    ),
}

# Whole rows or values that go in another way.
DELETED: dict[str, tuple[str, ...]] = {
    "alignments": ("overlay",),
    "attempt_answers": ("eyes",),
    "column_answers": ("columns",),  # if a manifest had no headings, and their row was taken for them
    "deliveries": ("objects",),
    "disposals": ("sha256",),  # minutes after its object
    "drafts": ("entry",),
    "examinations": ("right_acuity", "left_acuity", "note"),
    "publications": ("uuid", "identifier", "issuer", "name", "name_components", "content"),
    "recall_notes": ("note",),
    "retracings": ("model", "outlines"),
    "submissions": ("answer",),
    "test_cases": ("note",),
    "validation_cases": ("person",),
}

# These cannot tell who a patient was.
KEPT: dict[str, tuple[str, ...]] = {
    # Measurements, grades and the numbers of rows.
    "analyses": ("model", "reading", "assessment"),
    "changes": ("details",),
    "decisions": ("pins",),
    "dismissals": ("list_name",),
    "flag_eyes": ("photograph_ids",),
    "grades": ("analysis_ids",),
    "gradings": ("analysis_ids",),
    "jobs": ("kind",),
    "manifest_rows": ("camera",),
    "mismatches": ("photograph_ids",),
    "photographs": ("camera", "refusal"),
    "reviews": ("impression",),
    "rounds": ("placement_ids",),
    "shadow_analyses": ("model", "reading"),
    # The audit trail, which holds such numbers and never a name.
    "events": ("actor", "details"),
    "links": ("digest",),
    "mentions": ("subject",),
    "unsealed_events": ("digest",),
    # Choices of sites, dates and models.
    "adaptations": ("camera", "model", "figures", "candidate", "fault"),
    "clearances": ("camera", "model", "reason"),
    "exports": ("site_ids", "filters", "scope", "header", "plan_key"),
    "issued_reports": ("site_ids", "scope", "digests"),
    "look_backs": ("model", "site_ids"),
    "model_choices": ("camera", "model", "reason"),
    "model_versions": ("name", "fitted", "fault", "camera", "fitted_on"),
    "rescores": ("model",),
    "zone_settings": ("name",),
    # What the programme writes to everyone.
    "letterheads": ("name", "contact", "language", "logo"),
    "wordings": ("language", "passage", "text"),
    # Staff and machines.
    "destinations": (
        *("name", "url", "user_name", "secret", "token_url", "authority", "id_system"),
        "fault",  # of the connection, so it quotes no answer about a patient
    ),
    "listeners": ("host", "address"),
    "group_rules": ("name", "roles", "site_ids"),
    "login_attempts": ("name_digest", "address"),
    "providers": ("label", "issuer", "client_id", "client_secret", "scopes", "groups_claim"),
    "signing_keys": ("secret",),
    "sites": ("name",),
    "sources": ("name", "address", "heard_from"),
    "strangers": ("ae_title", "address", "called"),
    "submissions": ("key",),
    "test_sets": ("name", "site_ids"),
    "tokens": ("digest",),
    "users": ("name", "full_name", "roles", "password_hash", "totp_secret", "issuer", "subject"),
    "workers": ("key", "host", "device", "model", "fault"),
}
