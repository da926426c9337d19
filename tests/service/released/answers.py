"""What the API says of a programme, less whatever depends on the time or is only a sentence."""

import hashlib
import json

FOLLOW_UP_LISTS = ("urgent-referrals", "referrals", "sent", "recalls", "booked")
BATCH_COUNTS = "received accepted duplicate refused held skipped pending failed"


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def only(names, view):
    return view and {name: view[name] for name in names.split()}


def each(names, views):
    return [only(names, view) for view in views]


def ask(manager, lists):
    """`manager` is logged in, and has every site."""
    studies = {str(one["id"]): study(manager, one["id"]) for one in rows(manager, "studies")}
    photographs = [one["id"] for view in studies.values() for eye in view["eyes"].values() for one in eye]
    patients = sorted({view["patient"]["id"] for view in studies.values() if view["patient"]})
    return {
        "studies": studies,
        "follow_ups": {number: follow_up(manager, number) for number in studies},
        "pictures": {str(number): pictures(manager, number) for number in photographs},
        "patients": {str(number): visits(manager, number) for number in patients},
        "lists": {name: members(manager, name) for name in lists},
        "dismissed": {
            name: members(manager, name, "&dismissed=true")
            for name in ("no-file", "refused", "failed", "unidentified")
        },
        "receipts": {str(batch["id"]): receipt(manager, batch) for batch in rows(manager, "batches")},
        "changes": each("id kind undone", rows(manager, "changes")),
        "look_backs": {
            str(one["id"]): look_back(manager, one) for one in manager.get("look-backs")["look_backs"]
        },
        "programme": only("photographs analyses studies outcomes", manager.get("reports/programme")),
    }


def rows(manager, name):
    return manager.get(f"{name}?limit=1000")[name]


def study(manager, number):
    view = manager.get(f"studies/{number}")
    return only("site visit_date state stage outcome round absent_eye protocol", view) | {
        "patient": only("id identifier name birth_date", view["patient"]),
        "eyes": {eye: [photograph(one) for one in view["eyes"][eye]] for eye in "RL"},
        "grades": each("id grader round stage eyes urgent note assisted", view["grades"]),
        "decisions": each("outcome basis", view["decisions"]),
        "flags": each("id causes note action", view["flags"]),
    }


def photograph(view):
    corrections = [{"turned": one["turned"]} | figures(one) for one in view["corrections"]]
    about = only("id status eye eye_source camera quality model width height", view)
    return about | figures(view) | {"corrections": corrections}


def figures(view):
    outlines = view["outlines"] and digest(json.dumps(only("disc cup", view["outlines"])).encode())
    return {"outlines": outlines, "assessment": view["assessment"]}


def pictures(manager, number):
    answers = {size: manager.browser.get(f"/photographs/{number}/{size}.jpg") for size in ("full", "view")}
    return {size: digest(one.data) if one.status_code == 200 else None for size, one in answers.items()}


def follow_up(manager, number):
    view = manager.get(f"studies/{number}/follow-up")
    return only("needs at", view) | {"steps": each("author track step day reason note", view["steps"])}


def visits(manager, number):
    return sorted(one["id"] for one in manager.get(f"patients/{number}")["studies"])


def members(manager, name, query=""):
    found = each("study_id patient_id file", manager.get(f"failsafe/{name}?limit=1000{query}")["rows"])
    return sorted(found, key=lambda row: (row["study_id"] or 0, row["file"] or ""))


def receipt(manager, batch):
    lines = [
        only("file kind status waits patient_id visit_date", line)
        | {"photograph": only("id study_id status eye", line["photograph"])}
        for line in manager.receipt(batch["id"]).values()
    ]
    return only(f"site uploader closed cancelled {BATCH_COUNTS}", batch) | {"lines": lines}


def look_back(manager, view):
    changed = manager.get(f"look-backs/{view['id']}/changed")["studies"]
    return only("grader studies held_back waiting graded dropped", view) | {
        "changed": each("study_id before after", changed)
    }


def issued(manager):
    files = [f"reports/issued/1.{kind}" for kind in ("pdf", "csv", "json")]
    return {path: digest(manager.api("GET", path).data) for path in files}
