"""Making files as cameras write them."""

import io
import struct
import tempfile
import zlib
from pathlib import Path

import gdcm
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate


def saved(image, kind, **options):
    file = io.BytesIO()
    if kind == "TIFF":
        options.pop("quality", None)
    image.save(file, kind, **options)
    return file.getvalue()


def dataset(pixels, **tags):
    made = Dataset()
    made.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    made.set_pixel_data(pixels, "RGB", 8 * pixels.itemsize)
    for name, value in tags.items():
        setattr(made, name, value)
    return made


def written(made):
    file = io.BytesIO()
    made.save_as(file, enforce_file_format=True)
    return file.getvalue()


def encapsulated(pixels, stream, syntax, label="RGB", **tags):
    made = dataset(pixels, PhotometricInterpretation=label, PixelData=encapsulate([stream]), **tags)
    made["PixelData"].is_undefined_length = True
    made.file_meta.TransferSyntaxUID = uid.UID(syntax)
    file = io.BytesIO()
    made.preamble = bytes(128)
    made.save_as(file, implicit_vr=False, little_endian=True, force_encoding=True)
    return file.getvalue()


def in_adobe_rgb(pixels):
    levels = pixels / 255
    light = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    mixed = light @ np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]]).T
    return (255 * mixed ** (256 / 563)).round().astype(np.uint8)


def adobe_rgb_profile():
    """A small ICC profile with Adobe RGB's primaries and gamma."""

    def xyz(*values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    white = xyz(0.9642, 1, 0.8249)
    tags = {
        b"wtpt": white,
        b"rXYZ": xyz(0.60974, 0.31111, 0.01947),
        b"gXYZ": xyz(0.20528, 0.62567, 0.06087),
        b"bXYZ": xyz(0.14919, 0.06322, 0.74457),
        **dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), b"curv" + struct.pack(">IIHH", 0, 1, 563, 0)),
    }
    table, values, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, value in tags.items():
        table += name + struct.pack(">II", start + len(values), len(value))
        values += value
    header = struct.pack(">III", start + len(values), 0, 0x02100000) + b"mntrRGB XYZ " + bytes(12) + b"acsp"
    return (header.ljust(68, b"\0") + white[8:]).ljust(128, b"\0") + table + values


def recompressed(made, syntax):
    """By GDCM, which has the encoders."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "photo.dcm")
        path.write_bytes(written(made))
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        return path.read_bytes()


def _tiny(kind, **options):
    return saved(Image.new("RGB", (16, 16)), kind, **options)


def _chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def _png(width, height, extra=b""):
    png = _tiny("PNG")
    return png[:8] + _chunk(b"IHDR", struct.pack(">II", width, height) + png[24:29]) + extra + png[33:]


def _claiming(data, marker, offset, size):
    """A tiny picture whose header gives another size."""
    at = data.index(marker) + offset
    return data[:at] + size + data[at + len(size) :]


def _dicom(extra, deflate=False):
    made = dataset(np.zeros((4, 4, 3), np.uint8))
    whole = written(made)
    start, pixels = whole.index(b"\x08\x00\x16\x00UI"), whole.index(b"\xe0\x7f\x10\x00")
    body = whole[start:pixels] + extra + whole[pixels:]
    if not deflate:
        return whole[:start] + body
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    whole = written(made)
    return whole[: 144 + int.from_bytes(whole[140:144], "little")] + zlib.compress(body, 1, wbits=-15)


def _with_many_scans():
    jpeg = _tiny("JPEG", progressive=True)
    return jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 5000 + jpeg[-2:]


SEQUENCE, END = b"\x40\x00\x55\x05SQ\0\0\xff\xff\xff\xff", b"\xfe\xff\xdd\xe0\0\0\0\0"
HUGE = (10_900, 10_900)  # 119 megapixels
PAST_THE_LIMITS = {
    "DICOM of a million items": lambda: _dicom(SEQUENCE + b"\xfe\xff\x00\xe0\0\0\0\0" * 10**6 + END),
    "DICOM of a million tags": lambda: _dicom(b"\x41\x00\x01\x10LO\0\0" * 10**6),
    "DICOM of ten million values": lambda: _dicom(
        b"\x08\x00\x05\x00UN\0\0" + struct.pack("<I", 10**7) + b"\\" * 10**7
    ),
    "DICOM that inflates to 300 MB": lambda: _dicom(bytes(300 * 10**6), deflate=True),
    "DICOM round a larger JPEG": lambda: encapsulated(
        np.zeros((4, 4, 3), np.uint8),
        _claiming(_tiny("JPEG"), b"\xff\xc0", 5, struct.pack(">HH", 15_000, 15_000)),
        uid.JPEGBaseline8Bit,
    ),
    "119-megapixel progressive JPEG": lambda: _claiming(
        _tiny("JPEG", progressive=True), b"\xff\xc2", 5, struct.pack(">HH", *HUGE)
    ),
    "119-megapixel JPEG 2000": lambda: _claiming(
        _tiny("JPEG2000", no_jp2=True), b"\xff\x51", 6, struct.pack(">II", *HUGE)
    ),
    "119-megapixel WebP": lambda: _claiming(_tiny("WEBP"), b"\x9d\x01\x2a", 3, struct.pack("<HH", *HUGE)),
    "119-megapixel PNG": lambda: _png(*HUGE),
    "WebP padded to 65 MB": lambda: _tiny("WEBP").ljust(65 * 10**6, b"\0"),
    "JPEG 2000 padded to 65 MB": lambda: _tiny("JPEG2000").ljust(65 * 10**6, b"\0"),
    "JPEG 2000 DICOM padded to 65 MB": lambda: encapsulated(
        np.zeros((4, 4, 3), np.uint8), _tiny("JPEG2000", no_jp2=True), uid.JPEG2000Lossless
    ).ljust(65 * 10**6, b"\0"),
    "PNG 70,000 pixels wide": lambda: _png(70_000, 100),
    "PNG of a million chunks": lambda: _png(16, 16, _chunk(b"teSt", b"") * 10**6),
    "JPEG of a million comments": lambda: b"\xff\xd8" + b"\xff\xfe\0\3x" * 10**6 + _tiny("JPEG")[2:],
    "JPEG of 5,000 scans": _with_many_scans,
}
