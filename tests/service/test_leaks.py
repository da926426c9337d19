"""Every route, as every role, from the study's site and from another, in the middle of its grading."""

import re

import pytest

from tests.service.grading import circle, eyes, grade, post, set_rules, take
from tests.service.photographs import dicom
from tests.service.test_access import private_routes

SECRETS = {
    "patient": rb"Quill",
    "score": rb'"risk"|"disc"|&#34;disc&#34;|"cdr"|vcdr|vCDR|Suggests|(?:Low|Borderline|High): |<polygon',
    "grade": rb'Zebra|primary-reader|"laminar_dots"[\],]|<li>Laminar dots|"refer"[,}]|333\.33|"secondary"',
}
# These name everyone who grades, whatever they have graded.
STAFF_LISTS = ("/training", "/api/v1/graders")
# Enough for each call to get past validation, and so to its own checks.
BODIES = {
    "impression": {"eyes": eyes()},
    "grade": {"eyes": eyes()},
    "amendments": {"eyes": eyes(), "reason": "x"},
    "corrections": {"photograph_id": 1, "turned": True},
    "eyes": {"changes": [{"photograph_id": 1, "eye": "L"}]},
    "settle": {"action": "x"},
}


def walk(clinic, person, review_id=1, skipping=()):
    """The paths that give away each kind of secret. Reads come both before and after the changes."""
    headers = {"X-CSRFToken": person.csrf_token()}
    routes = [route for route in private_routes(clinic) if not route[1].endswith(("/logout", *skipping))]
    reads = [route for route in routes if route[0] == "GET"]
    found = {}
    for method, path in [*reads, *(route for route in routes if route not in reads), *reads]:
        if method == "GET":
            path = re.sub(r"(/reviews?)/1\b", rf"\1/{review_id}", path)
        body = BODIES.get(path.rsplit("/", 1)[1], {})
        answer = person.browser.open(path, method=method, headers=headers, json=body)
        assert answer.status_code < 500, path
        if answer.mimetype.startswith(("image/", "application/zip")):
            if answer.mimetype.startswith("image/") or b".jpg" in answer.data:
                found.setdefault("picture", set()).add(path)
            continue
        text = answer.data.replace(b"primary-reader", b"") if path in STAFF_LISTS else answer.data
        for kind, pattern in SECRETS.items():
            if re.search(pattern, text):
                found.setdefault(kind, set()).add(path)
    return found


@pytest.fixture
def half_graded(clinic, admin):
    admin.upload({f"Quill{eye}.dcm": dicom(eye, PatientName="Quill", PatientID="Quill") for eye in "RL"})
    set_rules(clinic)
    clinic.analyse()
    clinic.user("senior", name="arbitrator")
    primary = clinic.user("grader", name="primary-reader")
    review = take(primary)
    post(primary, review, "impression", eyes=eyes("refer"))
    outlines = {"disc": circle(50), "cup": [(333.33, 350), *circle(30)[1:]]}
    assert post(primary, review, "corrections", photograph_id=1, outlines=outlines).status_code == 204
    grade(primary, {"grade": "refer", "findings": ["laminar_dots"]}, note="Zebra", urgent=True)


def test_no_route_leaks_a_patient_a_masked_score_or_another_graders_grade(clinic, admin, half_graded):
    for role in ("uploader", "grader", "senior", "manager"):
        assert walk(clinic, clinic.user(role, "north")) == {}, role

    slots = ("slots/R", "slots/L")  # a file in one would take the study out of the queue
    assert set(walk(clinic, clinic.user("uploader"), skipping=slots)) <= {"patient"}

    # Opening a flag is the one way to another's findings, and it ends a senior's blind review.
    flag_calls = ("flags/1/open", "flags/1/settle")
    for role, skipping in [("grader", ()), ("senior", flag_calls)]:
        person = clinic.user(role)
        review = take(person)
        assert set(walk(clinic, person, review["id"], skipping)) == {"patient", "picture"}, role
        post(person, review, "impression", eyes=eyes())
        assert set(walk(clinic, person, review["id"], skipping)) == {"patient", "picture", "score"}, role
        post(person, review, "release")

    review = take(admin)
    for path in ("/studies", "/studies/1", "/api/v1/studies/1", f"/review/{review['id']}/case"):
        assert not re.search(SECRETS["score"] + b"|" + SECRETS["grade"], admin.page(path).encode()), path

    # The walk does find each secret where it is meant to be seen.
    manager = clinic.user("manager")
    assert all(
        word in manager.api("GET", "studies/1").text for word in ("Zebra", "333.33", '"laminar_dots"]')
    )
    found = walk(clinic, manager)
    assert all({"/studies/1", "/api/v1/studies/1"} <= found[kind] for kind in SECRETS)
