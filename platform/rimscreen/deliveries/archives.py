"""Talking to a DICOM archive."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset, uid
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from rimscreen.deliveries.addresses import address_of
from rimscreen.deliveries.faults import NotTaken, Unreachable
from rimscreen.deliveries.tls import trusting
from rimscreen.records.tables.deliveries import ResultDestination

CALLING_TITLE = "RIMSCREEN"
SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 10, 60
CLASSES: dict[str, str] = {
    uid.EncapsulatedPDFStorage: "reports",
    uid.ComprehensiveSRStorage: "measurements",
    uid.SegmentationStorage: "outlines",
    uid.OphthalmicPhotography8BitImageStorage: "photographs",
    uid.KeyObjectSelectionDocumentStorage: "rejection notes",
}
# With the warnings, and "duplicate instance", which some archives answer to a repeat.
STORED = {0x0000, 0x0001, 0x0107, 0x0111, 0x0116, *range(0xB000, 0xC000)}

_config.LOG_HANDLER_LEVEL = "none"  # its handlers log what is sent


class ArchiveLink:
    def __init__(self, association: Association) -> None:
        self.association = association
        self.contexts = {
            (one.abstract_syntax, one.transfer_syntax[0]) for one in association.accepted_contexts
        }

    def takes(self, sop_class: str) -> bool:
        return any(accepted == sop_class for accepted, _ in self.contexts)

    @property
    def takes_jpeg(self) -> bool:
        return (uid.OphthalmicPhotography8BitImageStorage, uid.JPEGBaseline8Bit) in self.contexts

    def store(self, dataset: Dataset) -> None:
        what = CLASSES[dataset.SOPClassUID]
        try:
            answer = self.association.send_c_store(dataset)
        except RuntimeError:  # the association has ended
            answer = Dataset()
        if "Status" not in answer:
            raise NotTaken(f"The archive broke off, or did not answer, when it was sent the {what}.")
        if answer.Status not in STORED:
            why = "it is out of room" if answer.Status >> 8 == 0xA7 else answer.get("ErrorComment", "")
            raise NotTaken(
                f"The archive refused the {what} with status {answer.Status:04X}{why and ': '}{why}."
            )


@contextmanager
def link_to(destination: ResultDestination) -> Iterator[ArchiveLink]:
    association = _associate(destination)
    try:
        link = ArchiveLink(association)
        if not link.takes(uid.EncapsulatedPDFStorage):
            raise Unreachable("The archive does not take reports (Encapsulated PDF) from Rimscreen.")
        yield link
    finally:
        association.release()


def try_archive(destination: ResultDestination) -> str:
    with link_to(destination) as link:
        if link.takes(Verification) and link.association.send_c_echo().get("Status") != 0:
            raise Unreachable("The archive let Rimscreen in, but did not answer a C-ECHO.")
        if lacking := [what for sop_class, what in CLASSES.items() if not link.takes(sop_class)]:
            return f"The archive takes reports. It gets no {' or '.join(lacking)}, which it declines."
        return "The archive answers, and takes everything that Rimscreen sends."


def _associate(destination: ResultDestination) -> Association:
    address, entity = address_of(destination.url), AE(CALLING_TITLE)
    assert address.user and address.port
    entity.connection_timeout = entity.acse_timeout = SECONDS_TO_CONNECT
    entity.dimse_timeout = entity.network_timeout = SECONDS_TO_ANSWER
    for sop_class in (Verification, *CLASSES):
        entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    entity.add_requested_context(uid.OphthalmicPhotography8BitImageStorage, uid.JPEGBaseline8Bit)
    try:
        association = entity.associate(
            address.host,
            address.port,
            ae_title=address.user,
            tls_args=(trusting(destination.authority), address.host) if address.secure else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, _set_up)],
        )
    except OSError:
        raise Unreachable(f"The name {address.host} cannot be found.") from None
    if association.is_rejected:
        raise Unreachable(
            f"The archive refused to talk. Check its AE title, and that it knows {CALLING_TITLE}."
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise Unreachable("The archive takes nothing that Rimscreen sends.")
    if not association.is_established:
        trust = ", or its certificate is not trusted" * address.secure
        raise Unreachable(f"No archive answers at {address.host}:{address.port}{trust}.")
    return association


def _set_up(event: Event) -> None:
    """Or each object would wait 40 ms for its answer, and for ever on an archive that has stopped reading."""
    assert event.assoc.dul.socket and event.assoc.dul.socket.socket
    connection = event.assoc.dul.socket.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(SECONDS_TO_ANSWER)
