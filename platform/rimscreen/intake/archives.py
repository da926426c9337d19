"""The files in a ZIP. Nothing is unpacked until its limits are checked, and never under its own name."""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from rimscreen.intake.limits import MAX_FILES, MAX_NAME_LENGTH, MAX_UNPACKED_BYTES
from rimscreen.intake.text import OF_ZIPS, encoding_of
from rimscreen_models.results import Refused

MAX_INDEX_BYTES = 32_000_000
CHANCE_MARKS = 100  # a checksum or an offset may look like the start of an entry
UTF_8 = 1 << 11
DAMAGED = "The ZIP is damaged or cut short. Make it again, or send its folder."
FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError, OSError)


class Archive:
    def __init__(self, file: IO[bytes], most_entries: int = MAX_FILES) -> None:
        try:
            _check_index(file, most_entries)
            self.zip = zipfile.ZipFile(file, metadata_encoding="latin-1")
            _read_names(self.zip.filelist)
        except FAULTS as error:
            raise Refused(DAMAGED, "damaged") from error
        self.members = [entry for entry in self.zip.filelist if not entry.filename.endswith(("/", "\\"))]
        if not self.members:
            raise Refused("The ZIP holds no files.", "not_a_photograph")
        if sum(member.file_size for member in self.members) > MAX_UNPACKED_BYTES:
            raise Refused(
                f"The ZIP unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB.", "too_large"
            )
        if any(len(member.filename) > MAX_NAME_LENGTH for member in self.members):
            raise Refused(
                f"A name in the ZIP passes the limit of {MAX_NAME_LENGTH:,} characters.", "too_large"
            )

    @contextmanager
    def open(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        if member.flag_bits & 1:
            raise Refused("The ZIP has a password. Unpack it, and send its folder.", "unsupported")
        # Python sets no bound on what the other methods unpack at once.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused(
                "The ZIP is compressed by a method other than Deflate. Send its folder.", "unsupported"
            )
        try:
            with self.zip.open(member) as stream:
                yield stream
        except FAULTS as error:
            raise Refused(DAMAGED, "damaged") from error


def _read_names(entries: list[zipfile.ZipInfo]) -> None:
    """Windows writes them in its own code page, and macOS in UTF-8, and neither says which."""
    unsaid = {}
    for entry in entries:
        if not entry.flag_bits & UTF_8:
            written = entry.orig_filename.encode("latin-1")
            if name := _unicode_path(entry.extra, written):
                entry.filename = name
            elif not written.isascii():
                unsaid[entry] = written
    encoding = unsaid and encoding_of(b"\n".join(unsaid.values()), OF_ZIPS)
    for entry, written in unsaid.items():
        entry.filename = written.decode(encoding or "cp437", "replace")


def _unicode_path(extra: bytes, written: bytes) -> str | None:
    """The name in the field that some programs add, unless the file has been renamed since."""
    at = 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<2sH", extra, at)
        if kind == b"up" and extra[at + 4 : at + 9] == struct.pack("<BI", 1, zlib.crc32(written)):
            return extra[at + 9 : at + 4 + size].decode()
        at += 4 + size
    return None


def _check_index(file: IO[bytes], most_entries: int) -> None:
    """From the records at the ZIP's end, since `ZipFile` reads the whole index before it says anything."""
    file.seek(start := max(file.seek(0, os.SEEK_END) - 66_000, 0))
    tail = file.read()
    end = tail.rindex(b"PK\x05\x06")
    entries, size = struct.unpack_from("<HI", tail, end + 10)
    if end >= 76 and tail[end - 76 :].startswith(b"PK\x06\x06"):  # ZIP64
        end -= 76
        entries, size = struct.unpack_from("<QQ", tail, end + 32)
    if size <= MAX_INDEX_BYTES:  # the count may be wrong, and `ZipFile` does not use it
        file.seek(start + end - size)
        entries = max(entries, file.read(size).count(b"PK\x01\x02") - CHANCE_MARKS)
    if entries > most_entries or size > MAX_INDEX_BYTES:
        raise Refused(
            f"The ZIP has more than the limit of {most_entries:,} entries, or their names are too long.",
            "too_large",
        )
