"""Input that no person would send gets a refusal. It is never an error, and never passes for an outage."""

import random
import re
import string

import pytest

from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus

# Random, since PostgreSQL compresses what it indexes.
LONG = "".join(random.Random(1).choices(string.ascii_letters, k=4000))


def calls_with_json(admin):
    """Each one's method, path and fields."""
    spec = admin.get("openapi.json")
    for path, methods in spec["paths"].items():
        for method, call in methods.items():
            if schema := call.get("requestBody", {}).get("content", {}).get("application/json"):
                name = schema["schema"].get("$ref", "").rpartition("/")[2]
                fields = spec["components"]["schemas"].get(name, schema["schema"]).get("properties", {})
                yield method, re.sub(r"\{\w+\}", "1", path.removeprefix("/api/v1/")), list(fields)


@embedded
@pytest.mark.parametrize(
    "body",
    ["[" * 200_000, '{"a":' * 100_000, '{"a":' + "[" * 900 + "]" * 900 + "}", "9" * 100_000],
    ids=["lists", "objects", "closed", "digits"],
)
def test_json_without_end_is_a_bad_request(admin, body):
    calls = list(calls_with_json(admin))
    assert len(calls) > 20
    for method, path, _ in calls:
        answer = admin.api(method, path, data=body, content_type="application/json")
        assert answer.status_code in (400, 404), path
    assert admin.api("POST", "batches", data=body, content_type="application/json").status_code == 400


def test_no_long_text_passes_for_an_outage(clinic, admin):
    admin.upload({"a.jpg": fundus()}, patient_id="7", visit_date="2024-03-01")
    for method, path, fields in calls_with_json(admin):
        for field in fields:
            assert admin.api(method, path, json={field: LONG}).status_code < 500, (path, field)
    assert clinic.visitor().submit("/login", name=LONG, password=LONG).status_code < 500

    for tag in ("PatientID", "IssuerOfPatientID", "SOPInstanceUID", "StudyInstanceUID", "AccessionNumber"):
        file = dicom(**{"PatientID": "7", tag: LONG})
        assert admin.send(admin.open_batch(), "a.dcm", file).status_code == 201, tag
    for row in (f"a.jpg,{LONG}", f"{LONG}.jpg,7", f"{LONG}/a.jpg,7"):
        batch_id = admin.open_batch()
        answer = admin.send(batch_id, "manifest.csv", f"file,patient_id,date\n{row},2024-03-01")
        assert answer.status_code == 201 or (answer.status_code, answer.json["code"]) == (400, "too_long")
        assert admin.send(batch_id, "a.jpg", fundus("R")).status_code == 201
