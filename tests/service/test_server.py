"""The real web server, with clients that are slow, silent, or send more than they may."""

import http.client
import json
import socket
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pytest
import requests

from rimscreen.core import database
from rimscreen.core.database import now
from rimscreen.core.turns import next_in_line
from rimscreen.intake.limits import MAX_ARCHIVE_BYTES
from rimscreen.records.tables.intake import Batch
from rimscreen.web import bodies, server
from tests.service.photographs import fundus, zipped
from tests.service.servers import PATIENCE, eventually


@pytest.fixture
def stack():
    return "embedded"


class Running(ExitStack):
    def __init__(self, app):
        super().__init__()
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        self.url = "http://{}:{}".format(*self.address)
        self.server, stop = server.Server(app, listener), threading.Event()

        def turn():
            while not stop.is_set():
                self.server.turn()

        thread = threading.Thread(target=turn)
        thread.start()
        for end in (self.server.close, self.server.task_dispatcher.shutdown, self.server.uploads.shutdown):
            self.callback(end)
        self.callback(thread.join)
        self.callback(stop.set)

    def begin(self, path, length, token="none", name="a.jpg"):
        """Sends the headers alone."""
        client = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        self.callback(client.close)
        headers = {"Authorization": f"Bearer {token}", "File-Name": name, "Content-Length": length}
        client.request("POST", path, headers=headers)
        return client

    def arriving(self):
        return [one.body for one in self.server._connections() if one.body is not None]


@pytest.fixture
def running(clinic):
    clinic.app.testing = False
    with Running(clinic.app) as running:
        yield running


@pytest.fixture
def files(admin):
    return f"/api/v1/batches/{admin.open_batch()}/files"


def test_stalled_and_silent_clients_hold_no_thread(running, admin, files):
    photograph = fundus()
    stalled = [running.begin(files, len(photograph), admin.token) for _ in range(50)]
    for client in stalled:
        client.send(photograph[:100])
    for _ in range(50):
        running.enter_context(socket.create_connection(running.address))

    assert requests.get(f"{running.url}/healthz", timeout=PATIENCE).ok
    stalled[-1].send(photograph[100:])
    assert json.load(stalled[-1].getresponse())["status"] == "accepted"


def test_silence_ends_a_connection_and_only_a_known_sender_may_take_long(running, admin, files):
    running.server.adj.channel_timeout = 2
    known = running.begin(files, 10**6, admin.token)
    eventually(lambda: [body.room for body in running.arriving()] > [0])
    silent, dribbling = (running.enter_context(socket.create_connection(running.address)) for _ in range(2))

    def dribble():
        known.send(b"x")
        try:
            dribbling.send(b"G")
        except OSError:
            return True

    eventually(dribble)
    assert silent.recv(1) == b""
    assert len(running.arriving()) == 1
    eventually(lambda: not running.arriving())


@pytest.mark.parametrize(
    ("role", "path", "status"),
    [(None, None, 401), ("grader", None, 403), (None, "/login", 413), ("admin", "/api/v1/batches", 413)],
)
def test_a_body_that_may_not_be_sent_is_not_kept(running, clinic, files, monkeypatch, role, path, status):
    on_disk = []
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: on_disk.append(True))
    headers = {"File-Name": "a.jpg", "Content-Type": "application/json"}
    if role:
        headers["Authorization"] = f"Bearer {clinic.user(role, name='someone').token}"
    elif path:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    for body in (bytes(5_000_000), iter([bytes(100_000)] * 50)):  # with its length, and in chunks
        assert requests.post(running.url + (path or files), body, headers=headers).status_code == status
    assert not on_disk


def test_a_huge_body_is_answered_without_waiting_for_it(running, admin, files):
    assert running.begin(files, 10**10).getresponse().status == 401
    for name, size in [("a.jpg", 10**9), ("a.zip", MAX_ARCHIVE_BYTES + 1)]:
        line = json.load(running.begin(files, size, admin.token, name).getresponse())
        assert (line["status"], "limit" in line["reason"]) == ("refused", True)


def test_a_batch_is_not_idle_while_a_zip_arrives(running, clinic, admin, files, monkeypatch):
    monkeypatch.setattr(bodies, "SECONDS_BETWEEN_QUESTIONS", 0)
    archive = zipped({"a.jpg": fundus()})
    client = running.begin(files, 200_000 + len(archive), admin.token, "x.zip")
    for _ in range(2):
        long_ago = now() - timedelta(minutes=20)
        clinic.set(Batch, active_at=long_ago)
        client.send(bytes(100_000))  # a ZIP may have anything before it
        eventually(lambda: clinic.rows(Batch)[0].active_at > long_ago)  # noqa: B023
    client.send(archive)

    assert client.getresponse().status == 201
    assert admin.receipt(1)["x.zip/a.jpg"]["status"] == "accepted"


def test_a_writer_that_waits_goes_before_one_that_comes_back(clinic, monkeypatch):
    order, waiting = [], threading.Event()

    @contextmanager
    def noted(file):
        with next_in_line(file):
            waiting.set()
            yield

    def write(who):
        with clinic.database.write() as db:
            db.connection()
            order.append(who)

    with clinic.database.write() as db:
        db.connection()
        monkeypatch.setattr(database, "next_in_line", noted)
        grader = threading.Thread(target=write, args=["grader"])
        grader.start()
        waiting.wait()
    write("upload")
    grader.join()
    assert order == ["grader", "upload"]
