"""pynetdicom's server, on a socket that the parent bound, with a thread for each connection."""

import logging
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer
from sqlalchemy.exc import OperationalError

from rimscreen.core.programme import Programme
from rimscreen.core.tls import dicom_context
from rimscreen.intake import listeners
from rimscreen.intake.callers import OUR_AE_TITLE
from rimscreen.listener.incoming import IMPLEMENTATION_UID, MAX_PDU_BYTES, Messages, Wire
from rimscreen.listener.services import Call

VERIFICATION = "1.2.840.10008.1.1"
MOST_ASSOCIATIONS = 32
MOST_THREADS = 500
SECONDS_TO_BEGIN = 15
SECONDS_OF_SILENCE = 120
SECONDS_TO_FINISH = 10
SECONDS_BETWEEN_POLLS = 0.003  # of an idle connection; each interrupts the thread that is storing a file

log = logging.getLogger(__name__)


class Greeter(RequestHandler):
    server: "DicomServer"

    def setup(self) -> None:
        """In the connection's own thread, so that one that says nothing holds up no other."""
        # Or each answer would wait 40 ms for an acknowledgement.
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(SECONDS_TO_BEGIN)
        if not self.request.recv(1, socket.MSG_PEEK):
            raise ConnectionAbortedError  # a check that the port is open
        if self.server.tls:
            try:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            except OSError as error:
                log.warning("TLS failed with %s: %s", self.client_address[0], error)
                raise

    def _create_association(self) -> Association:
        association = super()._create_association()
        assert association.dul.socket
        association.dul.socket.__class__ = Wire
        association.dimse = Messages(association)
        association.dul._run_loop_delay = SECONDS_BETWEEN_POLLS
        association.daemon = association.dul.daemon = True
        association.bind(evt.EVT_ACCEPTED, lambda _: self.request.settimeout(SECONDS_OF_SILENCE))
        Call(self.server.programme, association)
        return association


class DicomServer(ThreadedAssociationServer):
    daemon_threads = True

    def __init__(self, programme: Programme, listener: socket.socket) -> None:
        logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)  # its lines quote what was sent
        _config.LOG_HANDLER_LEVEL = "none"
        _config.UNRESTRICTED_STORAGE_SERVICE = True  # or an object that we refused would jam a camera's queue
        _config.VALIDATORS["UI"] = lambda _: (True, "")  # cameras write UIDs that are too long
        tempfile.gettempdir()  # chosen now, or a full TMPDIR would send patients' files to another folder
        self.programme, self.listener, self.tls = programme, listener, dicom_context(programme.settings)
        entity = AE(OUR_AE_TITLE)
        entity.add_supported_context(VERIFICATION)
        entity.implementation_class_uid, entity.implementation_version_name = IMPLEMENTATION_UID, OUR_AE_TITLE
        entity.maximum_pdu_size, entity.maximum_associations = MAX_PDU_BYTES, MOST_ASSOCIATIONS
        entity.acse_timeout, entity.network_timeout = SECONDS_TO_BEGIN, SECONDS_OF_SILENCE
        address = listener.getsockname()
        super().__init__(entity, address, OUR_AE_TITLE, entity.supported_contexts, request_handler=Greeter)
        self.timeout = 0.25

    def server_bind(self) -> None:
        assert self.socket
        self.socket.close()
        self.socket = self.listener
        self.socket.settimeout(0.25)  # another process may take the connection first

    def server_activate(self) -> None:
        """The parent's socket listens already."""

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        time.sleep(0.005 * len(self.active_associations))  # so that the least busy process takes it
        return super().get_request()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() < MOST_THREADS

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):
            log.error("A DICOM connection failed", exc_info=error)

    def serve(self) -> None:
        """Until SIGTERM, and then for a little while, so that the associations in hand can end."""
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        heart = threading.Thread(target=self._beat, args=[stopping], daemon=True)
        heart.start()
        while not stopping.is_set():
            self.handle_request()
            self.service_actions()
        self.listener.close()
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for thread in (heart, *self.active_associations):
            thread.join(max(deadline - time.monotonic(), 0))

    def _beat(self, stopping: threading.Event) -> None:
        address, port = self.server_address[:2]
        while True:
            alive = not stopping.is_set()
            with suppress(OperationalError):
                listeners.beat(self.programme.database, address, port, tls=bool(self.tls), alive=alive)
            if not alive:
                return
            stopping.wait(listeners.SECONDS_BETWEEN_BEATS)
