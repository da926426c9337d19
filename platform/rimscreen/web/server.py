"""waitress, which reads each request whole before it takes a thread, so that a slow client holds up nobody.

Left alone it would keep any stranger's body on disk. Here the app is asked first: see `bodies.py`.
"""

import logging
import resource
import signal
import socket
import tempfile
import threading
import time
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import TcpWSGIServer
from waitress.task import ThreadedTaskDispatcher, WSGITask

from rimscreen.web.bodies import SMALL_BODY, RequestBody

THREADS = 8
THREADS_FOR_UPLOADS = 4  # apart from the others, so that a page never waits for a ZIP to be unpacked
MOST_CONNECTIONS = 1000
SECONDS_OF_SILENCE = 60
SECONDS_TO_FINISH = 20


class Request(HTTPRequestParser):  # type: ignore[misc]
    body: RequestBody | None = None

    def __init__(self, adj: Adjustments) -> None:
        super().__init__(adj)
        self.began_at = time.time()

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is not None:
            self.body = self.body_rcv.buf = RequestBody(self.content_length)


class Connection(HTTPChannel):  # type: ignore[misc]
    parser_class = Request
    request: Request | None
    server: "Server"
    asking = False

    @property
    def body(self) -> RequestBody | None:
        """The one that is arriving."""
        return self.request.body if self.request else None

    def readable(self) -> bool:
        return not self.asking and super().readable()

    def recv(self, buffer_size: int) -> bytes:
        return bytes(super().recv(buffer_size if self.body is not None and self.body.room else SMALL_BODY))

    def received(self, data: bytes) -> bool:
        taken: bool = super().received(data)
        request, body = self.request, self.body
        if request and not (body is not None and body.room):
            self.last_activity = request.began_at  # or a byte now and then would keep a stranger's open
        if request and body is not None:
            if body.is_due_to_ask:
                self.asking = True
                self.server.task_dispatcher.add_task(Question(self, request, body))
            else:
                self.go_on()
        return taken

    def go_on(self) -> None:
        self.asking = False
        if self.request and self.body is not None and self.body.is_not_worth_waiting_for:
            self.request.completed = self.request.connection_close = True
            super().received(b" ")  # which hands a completed request to the app

    def handle_close(self) -> None:
        super().handle_close()
        if self.request:
            self.request.close()


class Question:
    """Asks the app about a body. It takes a thread, since the database may be slow to answer."""

    def __init__(self, connection: Connection, request: Request, body: RequestBody) -> None:
        self.connection, self.body = connection, body
        self.environ = WSGITask(connection, request).get_environment()

    def service(self) -> None:
        try:
            self.body.ask(self.connection.server.app, self.environ)
        finally:
            self.connection.server.trigger.pull_trigger(self.connection.go_on)

    def cancel(self) -> None:
        pass


class Server(TcpWSGIServer):  # type: ignore[misc]
    channel_class = Connection

    def __init__(self, app: Flask, listener: socket.socket) -> None:
        logging.getLogger("waitress").setLevel(logging.ERROR)  # its warnings quote faulty requests
        _allow_open_files(4 * MOST_CONNECTIONS)
        tempfile.gettempdir()  # chosen now, or a full TMPDIR would send patients' files to another folder
        self.app = app
        self.sockets: dict[int, Any] = {}
        self.uploads = ThreadedTaskDispatcher()
        self.uploads.set_thread_count(THREADS_FOR_UPLOADS)
        super().__init__(
            app,
            map=self.sockets,
            _sock=listener,
            bind_socket=False,
            sockinfo=(listener.family, listener.type, listener.proto, listener.getsockname()),
            threads=THREADS,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=SECONDS_OF_SILENCE,
            cleanup_interval=1,
            recv_bytes=1 << 20,
            max_request_header_size=1 << 16,  # a file's name comes in a header
            max_request_body_size=1 << 62,  # `Body` has each call's own limit
            clear_untrusted_proxy_headers=False,  # RIMSCREEN_PROXIES says which to trust
            log_socket_errors=False,
            ident=None,
        )

    def add_task(self, task: Any) -> None:
        body = task.requests[0].body
        is_upload = body is not None and body.room > self.app.config["MAX_CONTENT_LENGTH"]
        (self.uploads if is_upload else self.task_dispatcher).add_task(task)

    def maintenance(self, now: float) -> None:
        super().maintenance(now)
        # A long download holds its thread, so one that nobody reads is ended too.
        for connection in self._connections():
            if connection.total_outbufs_len and connection.last_activity < now - SECONDS_OF_SILENCE:
                connection.handle_close()

    def serve(self) -> None:
        """Until SIGTERM, and then until the requests in hand are answered."""
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        while not stopping.is_set():
            self.turn()
        wasyncore.dispatcher.close(self)  # the listener alone
        deadline = time.monotonic() + SECONDS_TO_FINISH
        while time.monotonic() < deadline and any(
            one.request or one.requests or one.total_outbufs_len for one in self._connections()
        ):
            self.turn()

    def turn(self) -> None:
        wasyncore.loop(timeout=0.25, use_poll=True, map=self.sockets, count=1)

    def _connections(self) -> list[Connection]:
        return [one for one in list(self.sockets.values()) if isinstance(one, Connection)]


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        allowed = count if hard == resource.RLIM_INFINITY else min(count, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
