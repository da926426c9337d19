"""An association's bytes while they arrive.

Left alone, pynetdicom reads 4 kB at a time, believes any length that a stranger states, and keeps an
instance of any size in memory.
"""

import io
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any

from pydicom import FileMetaDataset
from pydicom.uid import UID
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

from rimscreen.core.problems import Unavailable
from rimscreen_models.limits import MAX_BYTES

IMPLEMENTATION_UID = UID("2.25.64591241831898179784615076133552029956")
MAX_PDU_BYTES = 1 << 20
IN_MEMORY = 8 << 20


class Wire(AssociationSocket):
    def recv(self, nr_bytes: int) -> bytearray:
        """Fewer, if the connection ends."""
        if nr_bytes > 2 * MAX_PDU_BYTES:
            raise ConnectionAbortedError
        assert self.socket
        data, filled = bytearray(nr_bytes), 0
        while filled < nr_bytes:
            if not (count := self.socket.recv_into(memoryview(data)[filled:])):
                return data[:filled]
            filled += count
        return data


class Incoming(io.BytesIO):
    """Takes the place of a message's buffer. Past the limit, or on a full disk, the rest is only counted."""

    def __init__(self) -> None:
        super().__init__()
        self.file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self.size = 0
        self.fault: Unavailable | None = None

    def write(self, data: Any) -> int:
        if self.size <= MAX_BYTES and not self.fault:
            try:
                self.file.write(data)
                self.file.flush()
            except OSError as error:
                self.fault = Unavailable(f"Cannot keep an upload in TMPDIR: {error.strerror}.")
        self.size += len(data)
        return len(data)

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing tries the last write again
            self.file.close()


class Messages(DIMSEServiceProvider):
    """Each C-STORE's data set lands behind a preamble and meta information, and so makes a DICOM file."""

    def receive_primitive(self, primitive: P_DATA) -> None:
        for value in primitive.presentation_data_value_list:
            if self.message is None:
                self.message = DIMSEMessage()
                self.message.data_set = Incoming()
            message, is_command = self.message, value[1][0] & 1
            if not is_command and isinstance(message.data_set, Incoming) and not message.data_set.size:
                message.data_set.write(self._opening(message))
            alone = P_DATA()
            alone.presentation_data_value_list.append(value)
            super().receive_primitive(alone)

    def _opening(self, message: DIMSEMessage) -> bytes:
        """It names no sender, time or version, so an instance that is sent again has the same bytes."""
        (context,) = (one for one in self.assoc.accepted_contexts if one.context_id == message.context_id)
        meta = FileMetaDataset()
        meta.FileMetaInformationGroupLength = 0
        meta.FileMetaInformationVersion = b"\0\1"
        meta.MediaStorageSOPClassUID = message.command_set.get("AffectedSOPClassUID", "")
        meta.MediaStorageSOPInstanceUID = message.command_set.get("AffectedSOPInstanceUID", "")
        meta.TransferSyntaxUID = context.transfer_syntax[0]
        meta.ImplementationClassUID = IMPLEMENTATION_UID
        return bytes(128) + b"DICM" + encode_file_meta(meta)
