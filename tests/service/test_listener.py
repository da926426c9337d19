"""The real listener, called by DCMTK and Orthanc."""

import io
import itertools
import os
import re
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path

import pydicom
import pytest
import sqlalchemy as sa
from pydicom import uid
from pynetdicom import AE

from rimscreen.core.database import now
from rimscreen.core.jobs import UNFINISHED
from rimscreen.core.originals import read_original
from rimscreen.intake.batches import sweep_batches
from rimscreen.records.tables.analyses import Analysis, AnalysisJob
from rimscreen.records.tables.intake import Batch, Line
from rimscreen.records.tables.studies import Photograph, Round, Study
from rimscreen.trail.verification import faults
from rimscreen_models.limits import MAX_BYTES
from tests.needs import program
from tests.service.clinic import embedded
from tests.service.family import children, part
from tests.service.faults import filled, kill_family, small_disk
from tests.service.orthanc import Orthanc
from tests.service.sending import (
    NO_DELAY,
    SYNTAXES,
    Camera,
    edited,
    in_syntax,
    instance,
    let_settle,
    tool,
)
from tests.service.servers import eventually

STORED = "Received Store Response (Success)"


@pytest.fixture
def camera(clinic, installation):
    return Camera(clinic, installation)


def statuses(clinic):
    return [line.status for line in clinic.rows(Line)]


@embedded
def test_every_transfer_syntax_comes_by_every_way(clinic, camera, installation, tmp_path, shared_data):
    """Each way is a site's, so that each takes the same files as new."""
    people = {site: clinic.user("uploader", site) for site in ("stow", "archive")}
    installation.run("source", "add", "ARCHIVE", "--site", "archive")
    installation.serve("web", "--processes", 1)
    camera.listen()
    files = {
        in_syntax(syntax, instance("R", PatientID=f"Quill{number}"), tmp_path / f"{syntax}.dcm"): option
        for number, (syntax, (_, option)) in enumerate(SYNTAXES.items())
    }
    files[shared_data / "dicom" / "visucam-fundus-right.dcm"] = "-xy"
    for path, option in files.items():
        assert STORED in camera.store(path, options=[option]), path.name
    with Orthanc(tmp_path / "orthanc") as archive:
        ids = [archive.add(path.read_bytes()) for path in files]
        archive.store_to(camera.port, ids)
        archive.stow_to(f"{installation.url}/dicomweb/", people["stow"].token, ids)
        assert statuses(clinic) == ["accepted"] * 3 * len(files)
        # At the camera's own site, the archive's copies are the same photographs in other bytes.
        archive.stow_to(f"{installation.url}/dicomweb/", clinic.user("uploader").token, ids)
        assert statuses(clinic)[3 * len(files) :] == ["duplicate"] * len(files)

    sent = {one.SOPInstanceUID: one for one in map(pydicom.dcmread, files)}
    for photograph in clinic.rows(Photograph):
        kept = pydicom.dcmread(io.BytesIO(read_original(clinic.programme.objects, photograph.sha256)))
        assert kept.file_meta.TransferSyntaxUID == sent[kept.SOPInstanceUID].file_meta.TransferSyntaxUID
        assert kept.PixelData == sent[kept.SOPInstanceUID].PixelData
    assert Counter(one.site_id for one in clinic.rows(Photograph)) == dict.fromkeys([1, 2, 3], len(files))
    clinic.analyse()
    assert [one.status for one in clinic.rows(Analysis)] == ["scored"] * 3 * len(files)
    assert "Quill" not in installation.log.read_text()


def test_a_cameras_day(clinic, camera, admin, installation):
    camera.listen()
    who = {"PatientID": "Quill", "PatientName": "Quill^Ann"}
    right, left = instance("R", **who), instance("L", **who)
    grader = clinic.user("grader")

    # The eyes come apart, in two batches. The study waits for the later one, and is graded once.
    assert STORED in camera.store(right)
    clinic.set(Batch, created_at=now() - timedelta(seconds=20))
    assert STORED in camera.store(left)
    clinic.analyse()
    with clinic.database.write() as db:
        db.get(Batch, 1).active_at -= timedelta(minutes=1)
        db.get(Batch, 2).active_at += timedelta(minutes=1)
    sweep_batches(clinic.database)
    assert [bool(batch.closed_at) for batch in clinic.rows(Batch)] == [True, False]
    assert grader.api("POST", "reviews/next").status_code == 204
    let_settle(clinic)
    assert grader.post("reviews/next")["study_id"] == 1
    assert [len(one.placement_ids) for one in clinic.rows(Round)] == [2]

    # Nothing but a photograph that we cannot keep gets a failure, and that is listed once.
    scan = edited(instance(**who), SOPClassUID=uid.OphthalmicTomographyImageStorage)
    frames = instance(NumberOfFrames=2, **who)
    other_pixels = instance("L", **who, SOPInstanceUID=pydicom.dcmread(io.BytesIO(right)).SOPInstanceUID)
    said = camera.store(right, scan, frames, other_pixels, frames, options=["-d"])
    assert re.findall(r"DIMSE Status +: (0x\w+)", said) == ["0x0000", "0x0000", "0xc000", "0x0000", "0xc000"]
    assert "The DICOM file holds 2 frames" in said
    private = pydicom.dcmread(io.BytesIO(scan))
    private.SOPClassUID, private.SOPInstanceUID = "1.2.276.0.75.2.2.42.6", "1.2.3"
    del private.Rows, private.PixelData
    assert _store_by_pynetdicom(camera, private) == 0
    assert statuses(clinic)[2:] == ["duplicate", "skipped", "refused", "held", "skipped"]
    receipt = admin.get(f"sources/{camera.id}/receipt")["lines"]
    assert [line["status"] for line in receipt] == statuses(clinic)[::-1]
    assert "Ophthalmic Tomography" in admin.page(f"/connections/sources/{camera.id}?status=skipped")
    assert admin.get("batches/1")["uploader"] == "CAMERA"

    assert [row["patient_id"] for row in admin.get("failsafe/refused")["rows"]] == ["Quill"]

    admin.post(f"held/{clinic.rows(Line, status='held')[0].id}/discard")
    admin.post("patients/1/erase", patient_id="Quill")
    assert "Quill" not in admin.page(f"/connections/sources/{camera.id}") + installation.log.read_text()
    assert all(line.erased for line in clinic.rows(Line))
    assert list(faults(clinic.programme)) == []


def _store_by_pynetdicom(camera, dataset):
    entity = AE("CAMERA")
    entity.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = entity.associate("127.0.0.1", camera.port, ae_title="RIMSCREEN")
    try:
        return association.send_c_store(dataset).Status
    finally:
        association.release()


@embedded
def test_strangers_are_refused_and_shown(clinic, camera, admin):
    def tried():
        return admin.post(f"sources/{camera.id}/test")

    assert (tried()["ok"], "No DICOM listener" in tried()["message"]) == (False, True)
    camera.listen()
    assert (tried()["ok"], "has not heard" in tried()["message"]) == (True, True)
    # A connection that says nothing, or nonsense, holds nobody up.
    with socket.create_connection(("127.0.0.1", camera.port)):
        with socket.create_connection(("127.0.0.1", camera.port)) as odd:
            odd.sendall(b"\x01\x00\xff\xff\xff\xff")
        assert camera.echo(calling="camera").returncode == 0
    assert "last heard" in tried()["message"]

    for _ in range(2):
        assert "Calling AE Title Not Recognized" in camera.store(instance(), calling="<b>NEW")
    assert "Called AE Title Not Recognized" in camera.echo(called="PACS").stdout
    assert (tried()["ok"], "another AE title" in tried()["message"]) == (False, True)
    for change, reason in [
        ({"address": "10.0.4.0/24"}, "address"),
        ({"address": "127.0.0.1", "enabled": False}, "switched_off"),
    ]:
        admin.post(f"sources/{camera.id}", **change)
        assert camera.echo().returncode
        assert admin.get("sources")["strangers"][0]["reason"] == reason
    assert [(one["ae_title"], one["calls"]) for one in admin.get("sources")["strangers"]] == [
        ("CAMERA", 3),
        ("<b>NEW", 2),
    ]
    assert "&lt;b&gt;NEW" in admin.page("/connections/sources")
    assert statuses(clinic) == []

    admin.submit("/connections/sources", ae_title="<b>NEW", site="main", address="127.0.0.0/8")
    assert STORED in camera.store(instance(), calling="<b>NEW")
    assert [one["ae_title"] for one in admin.get("sources")["strangers"]] == ["CAMERA"]


@embedded
def test_a_scan_past_the_limit_is_acknowledged_and_a_photograph_is_refused(clinic, camera):
    camera.listen()
    large = edited(instance(), PixelData=bytes(MAX_BYTES + 2_000_000))
    assert "CannotUnderstand" in camera.store(large)
    assert STORED in camera.store(edited(large, SOPClassUID=uid.OphthalmicTomographyImageStorage))
    assert statuses(clinic) == ["refused", "skipped"]
    assert "256 MB" in clinic.rows(Line)[0].reason


@pytest.fixture
def disk(settings, stack):
    """Ask for it before `clinic`, whose data it holds."""
    with small_disk(settings["data"]) if stack == "embedded" else nullcontext() as folder:
        yield folder


def test_a_full_disk_or_an_outage_makes_the_camera_try_again(disk, clinic, camera, installation, request):
    file = instance()
    installation.environment |= {"TMPDIR": str(disk)} if disk else {}
    camera.listen()
    if disk:
        with filled(disk):
            said = camera.store(file, edited(file, PixelData=bytes(10_000_000)))  # which waits in TMPDIR
        assert said.count("Refused: OutOfResources") == 2
    else:
        services = request.getfixturevalue("services")
        with services.minio.stopped():
            assert "Refused: OutOfResources" in camera.store(file)
        with services.postgres.stopped():
            assert "Rejected Transient" in camera.store(file)
    assert statuses(clinic) == []
    assert STORED in camera.store(file)
    assert statuses(clinic) == ["accepted"]


@embedded
def test_tls_with_a_certificate_for_each_side(clinic, camera, installation, tmp_path):
    def certified(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        new = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        subprocess.run([program("openssl"), *new, "-keyout", key, "-out", certificate], check=True)
        return key, certificate

    (key, certificate), known, unknown = map(certified, ("server", "camera", "other"))
    installation.environment |= {"RIMSCREEN_DICOM_KEY": str(key), "RIMSCREEN_DICOM_CLIENT_CA": str(known[1])}
    assert "RIMSCREEN_DICOM_CERTIFICATE" in installation.run("dicom", "--port", 0, check=False).stderr
    installation.environment["RIMSCREEN_DICOM_CERTIFICATE"] = str(certificate)
    camera.listen()
    with socket.create_connection(("127.0.0.1", camera.port)) as stalled:
        stalled.sendall(b"\x16")
        assert STORED in camera.store(instance(), options=["+tls", *known, "+cf", certificate])
    for options in ([], ["+tls", *unknown, "+cf", certificate], ["+tla", "+cf", certificate]):
        assert STORED not in camera.store(instance(), options=options)
    assert statuses(clinic) == ["accepted"]


def unfinished_jobs(clinic):
    with clinic.database.read() as db:
        return db.scalar(sa.select(sa.func.count(AnalysisJob.id)).where(AnalysisJob.state.in_(UNFINISHED)))


def kill_listeners(parent):
    for pid in children(parent):
        with suppress(OSError):
            if b"rimscreen.listener" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)


def test_killing_the_listener_and_a_worker_loses_and_doubles_nothing(clinic, camera, installation, tmp_path):
    studies, senders = int(os.environ.get("KILLED_STUDIES", 12)), 4
    small = {
        eye: in_syntax(uid.JPEGBaseline8Bit, instance(eye), tmp_path / "small.dcm").read_bytes()
        for eye in "RL"
    }
    queues = [[] for _ in range(senders)]
    for number, eye in itertools.product(range(studies), "RL"):
        path = tmp_path / f"2.25.{number + 1}.{ord(eye)}.dcm"
        path.write_bytes(edited(small[eye], PatientID=f"Quill{number}", SOPInstanceUID=path.stem))
        queues[number % senders].append(path)
    serve = installation.serve("serve", "--jobs", 1, "--dicom-port", camera.port)
    answered = itertools.count(1)

    def send(queue):
        """As a camera does: a file leaves its queue only with a success."""
        command = [tool("storescu"), "-v", "-R", "-xy", *camera.address(), *queue]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=NO_DELAY
        ) as sender:
            for line in sender.stdout:
                if STORED.encode() in line:
                    assert clinic.rows(Photograph, sop_instance_uid=queue.pop(0).stem)
                    if next(answered) in (studies // 3, studies):
                        kill_listeners(serve.pid)
        return True

    def send_all(queue):
        while queue:
            left = len(queue)
            eventually(lambda: send(queue) and len(queue) < left)  # noqa: B023

    with ThreadPoolExecutor(senders) as pool:
        sending = pool.map(send_all, queues)
        eventually(lambda: clinic.rows(AnalysisJob, state="running") or clinic.rows(Analysis))
        kill_family(part(serve.pid, "rimscreen_workers"))
        clinic.set(AnalysisJob, leased_until=now())
        list(sending)
    while left := unfinished_jobs(clinic):
        eventually(lambda: unfinished_jobs(clinic) < left)
    let_settle(clinic)
    eventually(lambda: not clinic.rows(Study, state="analysing"))

    assert Counter(statuses(clinic))["accepted"] == 2 * studies
    assert set(statuses(clinic)) <= {"accepted", "duplicate"}
    assert sorted(one.photograph_id for one in clinic.rows(Analysis)) == [
        one.id for one in clinic.rows(Photograph)
    ]
    latest = {one.study_id: len(one.placement_ids) for one in clinic.rows(Round)}
    assert list(latest.values()) == [2] * studies
    log = installation.log.read_text()
    assert ("The DICOM process stopped" in log, "Quill" in log) == (True, False)
