"""The files in a ZIP. Nothing is unpacked until its limits are checked, and never under its own name."""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from rimscreen.intake.limits import MAX_FILES, MAX_UNPACKED_BYTES
from rimscreen_models.results import Refused

MAX_INDEX_BYTES = 32_000_000
DAMAGED = "The ZIP is damaged or cut short. Make it again, or send its folder."
FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError, OSError)


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        try:
            _check_index(file)
            try:
                # macOS and Linux write UTF-8 names without saying so.
                self.zip = zipfile.ZipFile(file, metadata_encoding="utf-8")
            except UnicodeDecodeError:
                self.zip = zipfile.ZipFile(file)
        except FAULTS as error:
            raise Refused(DAMAGED) from error
        self.members = [entry for entry in self.zip.filelist if not entry.filename.endswith(("/", "\\"))]
        if not self.members:
            raise Refused("The ZIP holds no files.")
        if sum(member.file_size for member in self.members) > MAX_UNPACKED_BYTES:
            raise Refused(f"The ZIP unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB.")

    @contextmanager
    def open(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        if member.flag_bits & 1:
            raise Refused("The ZIP has a password. Unpack it, and send its folder.")
        # Python sets no bound on what the other methods unpack at once.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused("The ZIP is compressed by a method other than Deflate. Send its folder.")
        try:
            with self.zip.open(member) as stream:
                yield stream
        except FAULTS as error:
            raise Refused(DAMAGED) from error


def _check_index(file: IO[bytes]) -> None:
    """From the records at the ZIP's end, since `ZipFile` reads the whole index before it says anything."""
    file.seek(max(file.seek(0, os.SEEK_END) - 66_000, 0))
    tail = file.read()
    end = tail.rindex(b"PK\x05\x06")
    entries, size = struct.unpack_from("<HI", tail, end + 10)
    if tail[max(end - 76, 0) :].startswith(b"PK\x06\x06"):  # ZIP64
        entries, size = struct.unpack_from("<QQ", tail, end - 76 + 32)
    if entries > MAX_FILES or size > MAX_INDEX_BYTES:
        raise Refused(
            f"The ZIP has more than the limit of {MAX_FILES:,} entries, or their names are too long."
        )
