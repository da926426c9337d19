"""Destinations to deliver to, and ways to look at what they hold."""

import io
import subprocess
from pathlib import Path

import pydicom
import requests

from rimscreen.deliveries import couriers
from rimscreen.records.tables.deliveries import DeliveryJob, ResultDestination
from tests.needs import lacking, program
from tests.service.grading import eyes
from tests.service.servers import PATIENCE, Server, free_port

MEDPLUM = Path(__file__).with_name("fhir")
DAY = "2024-03-01"


class HealthRecord(Server):
    """Medplum's R4 server. It refuses whatever its validator does."""

    token = "a-secret-token"

    def __init__(self):
        if not (MEDPLUM / "node_modules").exists():
            lacking("Medplum is not installed; see docs/development.md")
        port = free_port()
        self.url, self.session = f"http://127.0.0.1:{port}", requests.Session()
        self.session.trust_env, self.session.headers["Authorization"] = False, f"Bearer {self.token}"
        super().__init__(
            ["node", MEDPLUM / "server.js", port, self.token], lambda: self.call("GET", "metadata")
        )

    def call(self, method, path, **options):
        answer = self.session.request(method, f"{self.url}/{path}", timeout=PATIENCE, **options)
        assert answer.ok, answer.text
        return answer.json()

    def find(self, kind, **search):
        found = self.call("GET", kind, params=search | {"_count": 1000})
        return [entry["resource"] for entry in found.get("entry", [])]

    def validated(self, resource):
        self.call("POST", "validate", json=resource)
        return resource


def deliver(clinic):
    """Does what a worker would, once every wait is over."""
    clinic.set(ResultDestination, rests_until=None)
    clinic.set(DeliveryJob, not_before=None)
    for courier in couriers.dispatch(clinic.programme):
        courier.join()


def undelivered(person):
    return [row["detail"] for row in person.get("failsafe/undelivered")["rows"]]


def amend(senior, study_id, right, left="no_refer"):
    senior.post(f"studies/{study_id}/amendments", eyes=eyes(right, left), reason="Looked again.")


def read_all(archive):
    return sorted(
        (pydicom.dcmread(io.BytesIO(data)) for data in archive.files()),
        key=lambda one: (
            one.get("Modality", ""),
            int(one.get("InstanceNumber") or 0),
            one.get("ImageLaterality", ""),
        ),
    )


def faults_in(dataset, folder):
    """What dciodvfy calls an error."""
    dataset.save_as(folder / "checked.dcm")
    said = subprocess.run([program("dciodvfy"), "-new", folder / "checked.dcm"], capture_output=True).stderr
    return [line for line in said.decode(errors="replace").splitlines() if line.startswith("Error")]


def cited(sequence):
    return {
        one.ReferencedSOPInstanceUID
        for study in sequence
        for series in study.ReferencedSeriesSequence
        for one in series.ReferencedSOPSequence
    }
