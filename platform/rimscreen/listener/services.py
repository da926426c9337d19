"""What the listener answers: to a request for an association, to C-ECHO and to C-STORE."""

import logging
from contextlib import closing, suppress
from typing import cast

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import A_ASSOCIATE
from sqlalchemy.exc import OperationalError

from rimscreen.core.problems import Forbidden, Unavailable
from rimscreen.core.programme import Programme
from rimscreen.intake import callers, instances, sources
from rimscreen.intake.instances import Offered
from rimscreen.intake.source_files import Inlet
from rimscreen.listener.incoming import Incoming
from rimscreen.records.tables.sources import Source
from rimscreen_models.dicom_pixels import DECODED

# The result, source and reason of an A-ASSOCIATE-RJ.
CALLER_UNKNOWN, CALLED_UNKNOWN, TRY_LATER = (1, 1, 3), (1, 1, 7), (2, 3, 1)
READABLE = {*uid.UncompressedTransferSyntaxes, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *DECODED}
LONGEST_COMMENT = 64

log = logging.getLogger(__name__)


class Call:
    """One association."""

    source: Source
    inlet: Inlet

    def __init__(self, programme: Programme, association: Association) -> None:
        self.programme, self.association = programme, association
        self.address = association.requestor.address.removeprefix("::ffff:")
        association.bind(evt.EVT_REQUESTED, self.greet)
        association.bind(evt.EVT_C_ECHO, self.echo)
        association.bind(evt.EVT_C_STORE, self.store)

    def greet(self, _: Event) -> None:
        # pynetdicom would accept the association after any error here.
        try:
            rejection = self._rejection(cast(A_ASSOCIATE, self.association.requestor.primitive))
        except Exception as error:
            _log(error)
            rejection = TRY_LATER
        if rejection:
            self.association.acse.send_reject(*rejection)
            self.association.kill()  # which waits until the rejection has been sent

    def echo(self, _: Event) -> int:
        self._note_contact(always=True)
        return instances.SUCCESS

    def store(self, event: Event) -> Dataset:
        request = cast(C_STORE, event.request)
        with closing(cast(Incoming, request.DataSet)) as incoming:
            try:
                if incoming.fault:
                    raise incoming.fault
                instance = Offered(request.AffectedSOPInstanceUID or "", incoming.file, incoming.size)
                line = instances.receive_instance(self.inlet, instance)
            except Forbidden as refusal:
                return _answer(instances.NOT_AUTHORISED, str(refusal))
            except Exception as error:  # whatever went wrong, the sender must keep the file
                _log(error)
                return _answer(instances.OUT_OF_RESOURCES, "It cannot be stored just now. Send it again.")
        status = instances.status_of(line)
        return _answer(status, None if status == instances.SUCCESS else line.reason)

    def _rejection(self, request: A_ASSOCIATE) -> tuple[int, int, int] | None:
        database, title = self.programme.database, request.calling_ae_title.strip()
        found = callers.greet(database, title, request.called_ae_title.strip(), self.address)
        if not isinstance(found, Source):
            log.warning("Refused %r at %s. The Sources page says why.", title, self.address)
            return CALLED_UNKNOWN if found == "called" else CALLER_UNKNOWN
        self.source, self.inlet = found, Inlet(self.programme, "dicom", found.id)
        self._note_contact(always=False)
        # The first is taken, since a sender puts its file's own first, and may be unable to convert it.
        for context in request.presentation_context_definition_list:
            context.transfer_syntax.sort(key=lambda syntax: syntax not in READABLE)
        return None

    def _note_contact(self, *, always: bool) -> None:
        with suppress(OperationalError):  # on a full disk, each C-STORE gets the status that says so
            sources.note_contact(self.programme.database, self.source, self.address, always=always)


def _answer(status: int, comment: str | None) -> Dataset:
    answer = Dataset()
    answer.Status = status
    if comment:
        answer.ErrorComment = comment.partition(". ")[0].encode("ascii", "replace").decode()[:LONGEST_COMMENT]
    return answer


def _log(error: Exception) -> None:
    if isinstance(error, OperationalError | Unavailable):
        log.warning("A DICOM sender must try again: %s", error)
    else:
        log.error("A DICOM sender must try again", exc_info=error)
