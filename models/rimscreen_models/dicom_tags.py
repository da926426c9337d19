"""The tags of a DICOM photograph, read within the limits. Any other DICOM file is refused by its kind."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import BaseTag, Tag

from rimscreen_models.limits import check_bytes, check_pixels, metered
from rimscreen_models.results import Refused

# Cameras break the standard's rules on values freely, and pydicom's warnings would quote them in logs.
warnings.filterwarnings("ignore", module=r"pydicom\.")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.logger.disabled = True

PHOTOGRAPH_CLASSES = {
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
}
OTHER_MODALITIES = {"OPT": "an OCT scan", "OPV": "a visual field", "DOC": "a document", "SR": "a report"}
DAMAGED = "The DICOM file is damaged or cut short. Export it from the camera again."
# Makers' own tags are passed over unread: they can be larger than the picture.
WANTED: list[BaseTag | int] = [tag for tag in keyword_dict.values() if dictionary_VR(tag) != "SQ"]
FIRST_OF_PIXELS = Tag("FloatPixelData")
LONGEST_VALUE = 1 << 17  # a palette of sixteen bits
CHUNK = 1 << 20


class NotAPhotograph(Refused):
    """A sound DICOM file of another kind, as exports hold beside their photographs."""

    def __init__(self, what: str) -> None:
        super().__init__(f"This DICOM file is not a photograph: {what}.", "not_a_photograph")


def is_dicom(file: IO[bytes]) -> bool:
    file.seek(0)
    opening = file.read(1024)
    # With no preamble, a file opens with an element of group 2 or 8.
    return opening[128:132] == b"DICM" or (
        opening[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008" in opening
    )


@contextmanager
def tags_and_pixels(file: IO[bytes]) -> Iterator[tuple[Dataset, IO[bytes]]]:
    """The tags of a single photograph, and a file that stands at its pixels."""
    with _any_tags_and_pixels(file) as (tags, rest):
        _check_photograph(tags)
        yield tags, rest


def texts_in(file: IO[bytes], *names: str) -> list[str]:
    """Those tags of a DICOM file of any kind. They are empty if it cannot be read."""
    with suppress(Exception), _any_tags_and_pixels(file) as (tags, _):  # pydicom fails in many ways
        return [text_of(tags, name) or "" for name in names]
    return [""] * len(names)


@contextmanager
def _any_tags_and_pixels(file: IO[bytes]) -> Iterator[tuple[Dataset, IO[bytes]]]:
    file.seek(0)
    with metered(file) as header:
        read_preamble(header, force=True)
        meta = FileMetaDataset(read_dataset(header, False, True, stop_when=lambda tag, *_: tag.group != 2))
    _drop_overlong(meta)
    with ExitStack() as stack:
        tags: Dataset
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            file = _inflate(file, stack.enter_context(SpooledTemporaryFile(32 * CHUNK)))
            with metered(file) as header:
                tags = read_dataset(header, False, True, stop_when=_at_pixels, specific_tags=WANTED)
        else:
            file.seek(0)
            with metered(file) as header:
                tags = read_partial(header, _at_pixels, force=True, specific_tags=WANTED)
        tags.file_meta = meta
        _drop_overlong(tags)
        yield tags, file


def text_of(tags: Dataset, name: str) -> str | None:
    value = tags.get(name) or ""
    parts = value if isinstance(value, pydicom.multival.MultiValue) else [value]
    return "\\".join(map(str, parts)).replace("\0", "").strip() or None


def _at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
    return tag.group == FIRST_OF_PIXELS.group and tag >= FIRST_OF_PIXELS


def _inflate(file: IO[bytes], into: IO[bytes]) -> IO[bytes]:
    """pydicom would do this in memory, whatever the size."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof:
        packed = inflater.unconsumed_tail or file.read(CHUNK)
        if not into.write(inflater.decompress(packed, CHUNK)) and not packed:
            raise Refused(DAMAGED, "damaged")
        check_bytes(into.tell() or 1)
    into.seek(0)
    return into


def _drop_overlong(tags: Dataset) -> None:
    """pydicom parses a value on first use, and the meter does not see that."""
    for tag, element in list(tags.items()):
        overlong = isinstance(element, RawDataElement) and len(element.value or b"") > LONGEST_VALUE
        if overlong and tag != Tag("ICCProfile"):
            del tags[tag]


def _check_photograph(tags: Dataset) -> None:
    kind = tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID")
    if kind and kind not in PHOTOGRAPH_CLASSES and kind.type == "SOP Class":
        raise NotAPhotograph(f"it is of the class {kind.name}")
    if other := OTHER_MODALITIES.get(text_of(tags, "Modality") or ""):
        raise NotAPhotograph(f"it is {other}")
    if not tags.get("Rows") or not tags.get("Columns"):
        if kind and kind.is_private:
            raise NotAPhotograph("it holds its maker's own data")
        raise Refused(DAMAGED, "damaged")
    if (frames := int(tags.get("NumberOfFrames") or 1)) > 1:
        raise Refused(
            f"The DICOM file holds {frames} frames. Export each photograph as a file of its own.",
            "several_pictures",
        )
    check_pixels(tags.Columns, tags.Rows, "DICOM")
