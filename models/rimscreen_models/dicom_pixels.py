"""The picture in a DICOM file."""

import io
import struct
from typing import IO, cast

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import as_pixel_options

from rimscreen_models import rasters
from rimscreen_models.colours import from_planes, profile_of
from rimscreen_models.dicom_tags import DAMAGED, is_dicom, tags_and_pixels, text_of
from rimscreen_models.limits import MAX_HEADER_VALUES, check_compressed_bytes, check_pixels
from rimscreen_models.rasters import Raster
from rimscreen_models.results import Refused

SEVERAL_FRAMES = "The DICOM file holds several frames. Export each photograph as a file of its own."
# Where the rows and the columns run, as the EXIF orientation that means the same.
ORIENTATIONS = {"LF": 1, "RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}
JPEG, JPEG_2000 = b"\xff\xd8\xff", (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
DECODED = {  # by pydicom and GDCM
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
}
JPEG_XL = {f"1.2.840.10008.1.2.4.{number}" for number in (110, 111, 112)}
ITEM, UNDEFINED_LENGTH = b"\xfe\xff\x00\xe0", 0xFFFFFFFF


def read_pixels(data: bytes, at_least: int | None) -> Raster | None:
    """None if the file is not DICOM."""
    if not is_dicom(file := io.BytesIO(data)):
        return None
    with tags_and_pixels(file) as (tags, rest):
        down, across = tags.get("PixelAspectRatio") or (1, 1)
        if down and across and abs(across / down - 1) > 0.01:
            raise Refused(
                "The DICOM picture's pixels are not square. Export it with square pixels.", "unsupported"
            )
        if tags.file_meta.get("TransferSyntaxUID") in (*DECODED, *uid.JPEGTransferSyntaxes):
            check_compressed_bytes(len(data), "compressed DICOM")
        raster = _decode(tags, *pixel_data(tags, rest), at_least)
    if text_of(tags, "PhotometricInterpretation") == "MONOCHROME1":
        raster.image = raster.image.point(lambda level: 255 - level)
    raster.orientation = orientation_of(tags)  # EXIF inside a frame says nothing
    raster.profile = tags.get("ICCProfile") or raster.profile
    return raster


def orientation_of(tags: Dataset) -> int:
    """As EXIF numbers it. Letters after a direction's first only refine it."""
    directions = (text_of(tags, "PatientOrientation") or "").upper().split("\\")
    return ORIENTATIONS.get("".join(way.strip(" AP")[:1] for way in directions), 1)


def pixel_data(tags: Dataset, file: IO[bytes]) -> tuple[bytes, bool]:
    """The one frame, and whether it was encapsulated."""
    implicit, little_endian = tags.original_encoding
    order = "<" if little_endian else ">"
    opening = file.read(8)
    if opening[:4] != struct.pack(f"{order}HH", 0x7FE0, 0x0010):
        raise Refused(DAMAGED, "damaged")
    explicit = not implicit or opening[4:] in (b"OB\0\0", b"OW\0\0")
    (length,) = struct.unpack(f"{order}L", file.read(4) if explicit else opening[4:])
    if length != UNDEFINED_LENGTH:
        return _exactly(file, length), False
    fragments: list[bytes] = []
    while (item := _exactly(file, 8))[:4] == ITEM and len(fragments) < MAX_HEADER_VALUES:
        fragments.append(_exactly(file, int.from_bytes(item[4:], "little")))
    offsets, *fragments = fragments
    if len(offsets) > 4 or sum(fragment.startswith((JPEG, *JPEG_2000)) for fragment in fragments) > 1:
        raise Refused(SEVERAL_FRAMES, "several_pictures")
    return b"".join(fragments), True


def _exactly(file: IO[bytes], length: int) -> bytes:
    start = file.tell()
    if start + length > file.seek(0, io.SEEK_END):
        raise Refused(DAMAGED, "damaged")
    file.seek(start)
    return file.read(length)


def _decode(tags: Dataset, frame: bytes, encapsulated: bool, at_least: int | None) -> Raster:
    """A stream is believed over its transfer syntax: cameras put progressive JPEG under any JPEG's name."""
    label = text_of(tags, "PhotometricInterpretation") or ""
    if encapsulated and label != "PALETTE COLOR" and (frame.startswith(JPEG_2000) or _is_lossy_jpeg(frame)):
        return _decode_stream(frame, label, at_least)
    if tags.BitsAllocated > 8:
        check_pixels(tags.Columns, tags.Rows, "more than eight bits")
    syntax = tags.file_meta.get("TransferSyntaxUID")
    if not encapsulated or syntax == ENCAPSULATED_UNCOMPRESSED:
        syntax = uid.ExplicitVRLittleEndian if tags.original_encoding[1] else uid.ExplicitVRBigEndian
    else:
        _check_decodable(syntax, tags)
        frame = encapsulate([frame])
        if syntax != uid.RLELossless:
            tags.PlanarConfiguration = 0  # these streams carry their own order
    options = as_pixel_options(tags, pixel_keyword="PixelData", pixel_vr="OB", view_only=True)
    options.setdefault("planar_configuration", 0)
    levels, _ = get_decoder(syntax).as_array(frame, raw=True, **options)
    if levels.ndim != 2 + (tags.SamplesPerPixel > 1):
        raise Refused(SEVERAL_FRAMES, "several_pictures")
    if label == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(int(levels.max()) + 1, dtype=levels.dtype)[None], tags)
        levels = np.asarray(rasters.from_levels(palette[..., :3], None))[0][levels]
    image = rasters.from_levels(levels, at_least)
    if tags.SamplesPerPixel == 3:
        image = from_planes(image, label.startswith("YBR"))
    return Raster(image, (tags.Columns, tags.Rows))


def _is_lossy_jpeg(frame: bytes) -> bool:
    """Whether it is baseline, extended or progressive, with eight bits."""
    position = 2
    for _ in range(1000 * frame.startswith(JPEG)):
        marker = frame[position + 1]
        if marker in (0xC0, 0xC1, 0xC2, 0xC9, 0xCA):
            return frame[position + 4] == 8
        if marker in (0xC3, 0xDA, 0xF7):
            break
        position += 1 if marker == 0xFF else 2 + int.from_bytes(frame[position + 2 : position + 4])
    return False


def _decode_stream(frame: bytes, label: str, at_least: int | None) -> Raster:
    if not (image := rasters.open_image(frame)):
        raise Refused(DAMAGED, "damaged")
    size, profile, mode = image.size, profile_of(image), image.mode
    as_rgb = not frame.startswith(JPEG) or _says_rgb(image)
    labelled_ybr = not as_rgb and ("jfif" in image.info or label != "RGB")
    planes = rasters.load(image, frame, at_least, "RGB" if as_rgb or mode != "RGB" else "YCbCr")
    return Raster(from_planes(planes, labelled_ybr) if mode == "RGB" else planes, size, profile=profile)


def _says_rgb(jpeg: Image.Image) -> bool:
    """As libjpeg decides it."""
    if "jfif" in jpeg.info:
        return False
    if "adobe" in jpeg.info:
        return not jpeg.info.get("adobe_transform")
    return bool(cast(JpegImageFile, jpeg).layer[0][0] == ord("R"))


def _check_decodable(syntax: uid.UID, tags: Dataset) -> None:
    if syntax in DECODED:
        deep = "" if tags.BitsAllocated == 8 else "16-bit "
        return check_pixels(tags.Columns, tags.Rows, f"{deep}lossless DICOM")
    name = "its maker's own method" if syntax.is_private else syntax.name
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        if tags.BitsStored <= 8:
            raise Refused(DAMAGED, "damaged")
        name = "12-bit lossy JPEG"
    raise Refused(
        f"The DICOM picture is compressed by {'JPEG XL' if syntax in JPEG_XL else name}, which Rimscreen "
        "cannot read. Export it uncompressed, or as baseline JPEG.",
        "unsupported",
    )
