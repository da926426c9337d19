import io
import struct
import zipfile
import zlib

import pytest

from rimscreen.intake.archives import Archive
from rimscreen_models.results import Refused
from tests.service.spreadsheets import zipped


def in_code_page(names, encoding, with_field=False):
    """As Windows writes a ZIP: the names' bytes, with no word of their encoding."""
    written = {f"{at:#>{len(name.encode(encoding))}}": name for at, name in enumerate(names)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for stand_in, name in written.items():
            entry = zipfile.ZipInfo(stand_in)
            if with_field:
                field = struct.pack("<BI", 1, zlib.crc32(name.encode(encoding))) + with_field(name).encode()
                entry.extra = b"up" + struct.pack("<H", len(field)) + field
            archive.writestr(entry, "content")
    data = file.getvalue()
    for stand_in, name in sorted(written.items(), key=lambda pair: -len(pair[0])):
        data = data.replace(stand_in.encode(), name.encode(encoding))
    return data


def names_in(data):
    archive = Archive(io.BytesIO(data))
    for member in archive.members:
        with archive.open(member) as stream:
            assert stream.read() == b"content"
    return [member.filename for member in archive.members]


@pytest.mark.parametrize(
    ("folder", "encoding"),
    [
        ("Иванов", "cp866"),
        ("Müller", "cp850"),
        ("García", "cp437"),
        ("王小东", "gbk"),
        ("山田 太郎", "cp932"),
        ("김민수", "cp949"),
        ("Zoë Иванова", "utf-8"),
    ],
)
def test_names_in_a_code_page_are_read(folder, encoding):
    names = [f"{folder}/L.jpg", f"{folder}/R.jpg"]
    assert names_in(in_code_page(names, encoding)) == names
    assert names_in(zipped(dict.fromkeys(names, "content"))) == names


@pytest.mark.parametrize("written", ["Иванов/L.jpg", "______/L.jpg"])
def test_the_unicode_path_field_decides(written):
    assert names_in(in_code_page([written], "cp866", lambda _: "Иванов Ω/L.jpg")) == ["Иванов Ω/L.jpg"]


def test_a_unicode_path_from_before_a_renaming_is_passed_over():
    assert names_in(in_code_page(["old.jpg"], "ascii", str).replace(b"old.jpgup", b"new.jpgup")) == [
        "new.jpg"
    ]


def test_a_name_past_the_limit_is_refused():
    with pytest.raises(Refused, match="limit of 4,096 characters"):
        Archive(io.BytesIO(zipped({"a" * 64_000: ""})))


def test_entries_are_counted_whatever_the_zip_says():
    data = zipped({str(number): "" for number in range(300)})
    assert len(Archive(io.BytesIO(data), most_entries=300).members) == 300
    with pytest.raises(Refused, match="limit of 100 entries"):
        Archive(io.BytesIO(data[:-14] + struct.pack("<HH", 1, 1) + data[-10:]), most_entries=100)
