"""Setting up destinations, and what happens when one misbehaves."""

import hashlib
import io
import json
import os
import signal
import socket
import ssl
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from pynetdicom import AE, AllStoragePresentationContexts, evt

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.core.keys import original_key, picture_key
from rimscreen.core.problems import Problem
from rimscreen.deliveries import couriers
from rimscreen.deliveries.addresses import address_of
from rimscreen.records.tables.deliveries import Delivery, DeliveryJob, ResultDestination
from rimscreen.records.tables.studies import Study
from tests.needs import program
from tests.service.clinic import embedded
from tests.service.delivering import DAY, amend, deliver, undelivered
from tests.service.family import family
from tests.service.grading import add_study, grade
from tests.service.orthanc import Orthanc
from tests.service.photographs import dicom, fundus
from tests.service.servers import eventually

VISIT = date.fromisoformat(DAY)
DONE = 200, {"resourceType": "Bundle", "type": "transaction-response"}


class Scripted(ThreadingHTTPServer):
    """A server whose answers a test chooses, for those that no sound one gives."""

    def __init__(self, context=None):
        self.calls, self.answer = [], lambda path, body: DONE
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http{'s' * bool(context)}://127.0.0.1:{self.server_port}"
        self.socket = context.wrap_socket(self.socket, server_side=True) if context else self.socket
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.calls.append((self.path, self.headers["Authorization"], body))
        status, content = self.server.answer(self.path, body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


def decided(clinic, senior, patient):
    add_study(clinic, patient=patient, visit_date=VISIT)
    grade(senior)


@given(st.sampled_from(["", "dicom://", "dicom://A@", "https://", "https://u:p@"]), st.text())
def test_any_url_is_read_or_refused_in_a_sentence(start, rest):
    try:
        address = address_of(start + rest)
    except Problem:
        return
    assert address_of(address.url).password is None


@embedded
def test_bad_settings_are_refused_and_a_password_is_never_shown(clinic, admin):
    clinic.user("manager", "north")
    base = {"name": "Record", "url": "https://127.0.0.1:9/fhir"}
    for wrong, words in [
        ({"url": "dicom://127.0.0.1:104"}, "AE_TITLE@HOST:PORT"),
        ({"url": "dicom://SEVENTEEN_LETTERS@127.0.0.1:104"}, "at most 16"),
        ({"url": "dicom://A@127.0.0.1:104", "password": "x"}, "only for a FHIR server"),
        ({"url": "file:///etc/hosts"}, "should look like"),
        ({"sites": []}, "at least one site"),
        ({"sites": ["main", "north"], "id_system": "urn:ids"}, "number their patients differently"),
        ({"authority": "words"}, "PEM"),
        ({"user_name": "me"}, "needs a password"),
    ]:
        assert words in admin.api("POST", "destinations", json=base | wrong).json["message"]
    page = admin.submit(
        "/connections/destinations", name="<b>", url="https://me:s3cr%40t@127.0.0.1:9/", sites="north"
    )
    assert "&lt;b&gt; gets the results" in page.text
    assert "already" in admin.api("POST", "destinations", json=base | {"name": "<B>"}).json["message"]
    same = {"name": "Record", "url": "https://127.0.0.1:9/fhir", "user_name": "me"}
    assert admin.api("PUT", "destinations/1", json=same).json["sites"] == ["north"]
    moved = admin.api("PUT", "destinations/1", json=same | {"url": "https://127.0.0.1:10"})
    assert "give it again" in moved.json["message"]
    assert clinic.rows(ResultDestination)[0].secret == "s3cr@t"
    shown = [admin.page(f"/connections/destinations{path}") for path in ("", "/1")]
    assert "s3cr" not in str([shown, admin.get("destinations"), [one.details for one in clinic.rows(Event)]])
    assert clinic.user("manager").api("GET", "destinations").status_code == 403


def test_each_gets_only_its_sites_results_and_a_refused_one_holds_up_no_other(clinic, admin, senior, manager):
    north = clinic.user("manager", "north")
    with Scripted() as server:
        admin.post("destinations", name="North", url=f"{server.url}/north", sites=["north"])
        login = {"user_name": "me", "password": "pw", "token_url": f"{server.url}/token"}
        admin.post("destinations", name="Main", url=f"{server.url}/main", **login)
        refusal = (
            422,
            {"issue": [{"diagnostics": "Hm."}, {"severity": "error", "diagnostics": "Unknown patient."}]},
        )
        answers = {"/token": (200, {"access_token": "lent"})}
        server.answer = lambda path, body: answers.get(path) or (refusal if '"ODD"' in body else DONE)
        for patient in ("ODD", "FINE"):
            decided(clinic, senior, patient)
        deliver(clinic)
        assert {call[:2] for call in server.calls} == {("/token", "Basic bWU6cHc="), ("/main", "Bearer lent")}
        assert undelivered(manager) == ["To Main. The server refused it (HTTP 422). Unknown patient. Hm."]
        assert undelivered(north) == []

        for answer, words in [
            ((200, "<html>Log in</html>"), "may not have been stored"),
            ((200, DONE[1] | {"entry": [{"response": {"status": "409"}}]}), "a part of it"),
            ((307, {}), "another address"),
            ((503, {}), "out of service"),
        ]:
            answers["/main"] = answer
            deliver(clinic)
            assert words in undelivered(manager)[0]
        assert "/elsewhere" not in {call[0] for call in server.calls}
        assert clinic.rows(DeliveryJob)[0].not_before > now()

        amend(senior, 1, "refer")
        answers["/main"] = DONE
        admin.post("destinations/2/retry")
        server.calls.clear()
        deliver(clinic)
        (sent,) = (body for path, _, body in server.calls if path == "/main")
        assert ("Glaucoma suspect" in sent, undelivered(manager)) == (True, [])

        admin.post("destinations/2/pause")
        decided(clinic, senior, "LAST")
        admin.post("destinations/2/remove")
        amend(senior, 1, "no_refer")
        assert undelivered(manager) == []


def test_a_destination_that_hangs_holds_up_no_other_and_a_late_sending_is_made_good(clinic, admin, senior):
    with Scripted() as server:
        let_go = threading.Event()
        server.answer = lambda path, body: (path == "/slow" and let_go.wait(), DONE)[1]
        for name in ("slow", "quick"):
            admin.post("destinations", name=name, url=f"{server.url}/{name}")
        decided(clinic, senior, "7")
        slow, quick = couriers.dispatch(clinic.programme)
        quick.join()
        eventually(lambda: len(server.calls) == 2)
        amend(senior, 1, "refer")
        deliver(clinic)
        assert Counter(call[0] for call in server.calls) == {"/slow": 1, "/quick": 2}

        # Its worker is taken for dead, and another sends the amendment, which the first then overwrites.
        server.answer = lambda path, body: DONE
        with clinic.database.write() as db:
            db.execute(sa.update(DeliveryJob).filter_by(state="running").values(state="waiting", token=None))
        deliver(clinic)
        let_go.set()
        slow.join()
        assert ["Glaucoma suspect" in body for path, _, body in server.calls if path == "/slow"] == [
            False,
            True,
            True,
        ]
        assert undelivered(admin) == []


@embedded
def test_tls_trusts_only_the_authority_that_is_given(clinic, admin, senior, tmp_path):
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    made = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=peer",
        "-out",
        files[0],
        "-keyout",
        files[1],
    ]
    subprocess.run([program("openssl"), *made, "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*files)
    entity, stored = AE("ARCHIVE"), []
    entity.supported_contexts = [
        one for one in AllStoragePresentationContexts if "PDF" in one.abstract_syntax.name
    ]
    keep = evt.EVT_C_STORE, lambda event: stored.append(event.dataset.Modality) or 0
    archive = entity.start_server(("127.0.0.1", 0), block=False, ssl_context=context, evt_handlers=[keep])
    try:
        with Scripted(context) as server:
            urls = f"dicoms://ARCHIVE@127.0.0.1:{archive.server_address[1]}", server.url
            for url in urls:
                admin.post("destinations", name=url[:5], url=url)
            decided(clinic, senior, "7")
            deliver(clinic)
            assert ["not trusted" in one for one in undelivered(admin)] == [True, True]
            for number, url in enumerate(urls, 1):
                settings = {"name": url[:5], "url": url, "authority": files[0].read_text()}
                admin.api("PUT", f"destinations/{number}", json=settings)
            deliver(clinic)
            assert (stored, len(server.calls), undelivered(admin)) == (["DOC"], 1, [])
            assert "It gets no measurements" in admin.post("destinations/1/test")["message"]
    finally:
        archive.shutdown()


def test_killing_a_worker_and_the_archive_loses_and_doubles_nothing(
    clinic, admin, senior, installation, tmp_path
):
    count = int(os.environ.get("DELIVERED_STUDIES", 8))

    def delivered():
        with clinic.database.read() as db:
            return db.scalar(sa.select(sa.func.count(Delivery.delivered_at)))

    with Orthanc(tmp_path / "orthanc") as archive, socket.create_server(("127.0.0.1", 0)) as silent:
        installation.run("destination", "add", "Archive", archive.dicom_url)
        admin.post("destinations", name="Silent", url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        for number in range(count):
            uids = {
                f"{part}InstanceUID": f"1.2.{n}.{number}" for n, part in enumerate(["Study", "Series", "SOP"])
            }
            study_id = add_study(clinic, left=None, patient=f"P{number}", visit_date=VISIT)
            give_file(clinic, study_id, dicom("R", PatientID=f"P{number}", **uids))
            grade(senior, "refer", None)

        worker = installation.start("worker", "--jobs", 1)
        eventually(delivered)
        for pid in family(worker.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        clinic.set(DeliveryJob, leased_until=now())  # rather than wait for it
        installation.start("worker", "--jobs", 1)
        for share in range(1, count // 2, 10):  # each wait has its own patience
            eventually(lambda share=share: delivered() > share)
        with archive.stopped(signal.SIGKILL):
            eventually(lambda: clinic.rows(ResultDestination)[0].fault or delivered() == count)
        admin.post("destinations/1/retry")
        for share in [*range(0, count, 10), count]:
            eventually(lambda share=share: delivered() >= share)

        studies = archive.call("GET", "studies?expand")
        assert sorted(one["MainDicomTags"]["StudyInstanceUID"] for one in studies) == sorted(
            f"1.2.0.{number}" for number in range(count)
        )
        assert {len(one["Series"]) for one in studies} == {3}
        assert archive.call("GET", "statistics")["CountInstances"] == 3 * count
        assert "P1" not in installation.log.read_text()


def give_file(clinic, study_id, data):
    """To a study of one photograph whose analysis was chosen."""
    digest = hashlib.sha256(data).hexdigest()
    clinic.programme.objects.put(original_key(digest), io.BytesIO(data))
    clinic.programme.objects.put(picture_key(digest, "view"), io.BytesIO(fundus("R")))
    with clinic.database.write() as db:
        db.get_one(Study, study_id).placements[0].photograph.sha256 = digest
