import io
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from rimscreen_models.dicom import NotAPhotograph, read_header
from rimscreen_models.pictures import decode
from rimscreen_models.results import Refused
from tests.models.files import (
    adobe_rgb_profile,
    dataset,
    encapsulated,
    in_adobe_rgb,
    recompressed,
    saved,
    written,
)


@pytest.fixture(scope="module")
def pixels(retina):
    return np.ascontiguousarray(retina[::4, ::4][:300, :340])


def header(made):
    return read_header(io.BytesIO(written(made)))


def assert_shows(data, pixels, within=0):
    assert np.abs(decode(data).pixels - pixels.astype(float)).mean() <= within


@pytest.mark.parametrize("kind", [uid.VLPhotographicImageStorage, uid.SecondaryCaptureImageStorage])
def test_uncompressed_in_either_planar_order(pixels, kind):
    assert_shows(written(dataset(pixels, SOPClassUID=kind, PixelSpacing=[0, 0])), pixels)
    planes = pixels.transpose(2, 0, 1).tobytes()
    assert_shows(written(dataset(pixels, SOPClassUID=kind, PlanarConfiguration=1, PixelData=planes)), pixels)


@pytest.mark.parametrize("gain", [256, 16])
def test_sixteen_bits(pixels, gain):
    assert_shows(written(dataset(pixels.astype(np.uint16) * gain)), pixels)


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_lossless_compression(pixels, syntax, planar):
    made = pydicom.dcmread(io.BytesIO(recompressed(dataset(pixels), syntax)))
    made.PlanarConfiguration = planar
    assert made.file_meta.TransferSyntaxUID.is_compressed
    assert_shows(written(made), pixels)


@pytest.mark.parametrize(
    ("stream", "label", "planar"),
    [
        ("jfif", "YBR_FULL_422", 0),
        ("jfif", "YBR_FULL_422", 1),
        ("jfif", "RGB", 0),
        ("bare YCbCr", "RGB", 0),
        ("bare RGB", "RGB", 0),
    ],
)
def test_jpeg_however_it_is_labelled(pixels, stream, label, planar):
    file = io.BytesIO()
    # Calling the planes YCbCr makes Pillow store them as they are.
    image = Image.frombytes("YCbCr" if stream == "bare RGB" else "RGB", pixels.shape[1::-1], pixels.tobytes())
    image.save(file, "JPEG", quality=95, subsampling=0 if stream == "bare RGB" else 1)
    jpeg = file.getvalue() if stream == "jfif" else file.getvalue()[:2] + file.getvalue()[20:]
    made = dataset(
        pixels, PhotometricInterpretation=label, PlanarConfiguration=planar, PixelData=encapsulate([jpeg])
    )
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    assert_shows(written(made), pixels, within=2)


@pytest.mark.parametrize("rows_run", "LRHF")
@pytest.mark.parametrize("reverse_columns", [False, True])
@pytest.mark.parametrize("refinement", ["", "P"])
def test_patient_orientation_sets_the_picture_upright(pixels, rows_run, reverse_columns, refinement):
    stored, columns_run = (pixels, "FH") if rows_run in "LR" else (pixels.swapaxes(0, 1), "LR")
    stored = stored[:: -1 if reverse_columns else 1, :: -1 if rows_run in "RH" else 1]
    ways = [rows_run + refinement, columns_run[reverse_columns] + refinement]
    data = written(dataset(np.ascontiguousarray(stored), PatientOrientation=ways))
    assert_shows(data, pixels)
    assert (decode(data).width, decode(data).height) == (340, 300)


@pytest.mark.parametrize("ways", ["", "L", ["A", "F"], ["L", "R"], ["", ""]])
def test_an_orientation_that_says_nothing_turns_nothing(pixels, ways):
    assert_shows(written(dataset(pixels, PatientOrientation=ways)), pixels)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_inside_a_frame_says_nothing(pixels, orientation):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "JPEG", quality=95, exif=exif)
    made = dataset(pixels, PhotometricInterpretation="YBR_FULL_422", PixelData=encapsulate([file.getvalue()]))
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    assert_shows(written(made), pixels, within=2)


@pytest.mark.parametrize(
    "syntax", [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, "1.2.840.10008.1.2.4.55", uid.JPEGLossless]
)
def test_progressive_jpeg_under_any_jpegs_name(pixels, syntax):
    stream = saved(Image.fromarray(pixels), "JPEG", quality=95, progressive=True)
    assert_shows(encapsulated(pixels, stream, syntax, "YBR_FULL_422"), pixels, within=2)


@pytest.mark.parametrize("label", ["RGB", "YBR_RCT"])
@pytest.mark.parametrize("bare", [True, False])
def test_jpeg_2000_bare_or_in_its_box(pixels, label, bare):
    stream = saved(Image.fromarray(pixels), "JPEG2000", no_jp2=bare, mct=int(label != "RGB"))
    assert_shows(encapsulated(pixels, stream, uid.JPEG2000Lossless, label), pixels)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000(retina, syntax):
    pixels = np.ascontiguousarray(retina[::16, ::16])
    stream = (Path(__file__).parent / "retina.jph").read_bytes()
    assert_shows(encapsulated(pixels, stream, syntax, "YBR_RCT"), pixels, within=0.5)


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
@pytest.mark.parametrize("stored", [12, 16])
def test_twelve_bits_in_lossless_compression(pixels, syntax, stored):
    made = dataset(pixels.astype(np.uint16) * 16, BitsStored=stored, HighBit=stored - 1)
    assert_shows(recompressed(made, syntax), pixels, within=0.5)


def test_deflated_big_endian_and_encapsulated_uncompressed(pixels):
    made = dataset(pixels, PatientID="007")
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert_shows(written(made), pixels)
    assert header(made).patient_id == "007"
    with pytest.raises(Refused, match="cut short"):
        decode(written(made)[:-500])
    deep = pixels.astype(np.uint16) * 16
    made = dataset(deep, PixelData=deep.astype(">u2").tobytes())
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    assert_shows(written(made), pixels)
    assert_shows(encapsulated(pixels, pixels.tobytes(), "1.2.840.10008.1.2.1.98"), pixels)


@pytest.mark.parametrize(
    ("syntax", "cause"),
    [(uid.MPEG4HP41, "MPEG-4"), ("1.2.840.10008.1.2.4.110", "JPEG XL"), ("1.3.6.1.4.1.9", "maker's own")],
)
def test_any_other_compression_is_refused_by_name(pixels, syntax, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        decode(encapsulated(pixels, b"\xff\x0a and so on", syntax))
    assert refusal.value.code == "unsupported"


@pytest.mark.parametrize("part", [np.s_[:], np.s_[120:200, 30:110]], ids=["field", "disc"])
@pytest.mark.parametrize("label", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("stored", ["RGB", "YCbCr"])
def test_rgb_and_ybr_under_either_label(pixels, part, stored, label):
    pixels = np.ascontiguousarray(pixels[part])
    planes = np.asarray(Image.fromarray(pixels).convert(stored))
    assert_shows(written(dataset(planes, PhotometricInterpretation=label)), pixels, within=2)
    lossless = saved(Image.fromarray(planes), "JPEG2000", no_jp2=True)
    assert_shows(encapsulated(pixels, lossless, uid.JPEG2000Lossless, label), pixels, within=2)
    as_they_are = Image.frombytes("YCbCr", pixels.shape[1::-1], planes.tobytes())
    for image, keep_rgb in (as_they_are, False), (Image.fromarray(planes), True):
        lossy = saved(image, "JPEG", quality=98, subsampling=0, keep_rgb=keep_rgb)
        assert_shows(encapsulated(pixels, lossy, uid.JPEGBaseline8Bit, label), pixels, within=2.5)


def test_uncompressed_with_half_the_chroma(pixels):
    y, cb, cr = np.asarray(Image.fromarray(pixels).convert("YCbCr")).reshape(-1, 2, 3).transpose(2, 0, 1)
    packed = np.column_stack([y, cb[:, 0], cr[:, 0]]).tobytes()
    assert_shows(
        written(dataset(pixels, PhotometricInterpretation="YBR_FULL_422", PixelData=packed)), pixels, 2
    )


def test_a_palette_a_negative_and_a_profile(pixels):
    indexed = Image.fromarray(pixels).quantize(256)
    made = dataset(pixels)
    made.set_pixel_data(np.asarray(indexed), "PALETTE COLOR", 8)
    for colour, levels in zip(
        ("Red", "Green", "Blue"), np.reshape(indexed.getpalette(), (-1, 3)).T, strict=True
    ):
        made.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [len(levels), 0, 16])
        made.add_new(f"{colour}PaletteColorLookupTableData", "OW", (levels * 257).astype("<u2").tobytes())
    assert_shows(written(made), np.asarray(indexed.convert("RGB")))
    made = dataset(pixels)
    made.set_pixel_data(255 - pixels[..., 1], "MONOCHROME1", 8)
    assert_shows(written(made), pixels[..., 1:2])
    assert_shows(written(dataset(in_adobe_rgb(pixels), ICCProfile=adobe_rgb_profile())), pixels, within=1)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.integers(128, 700), st.binary(min_size=1, max_size=4), st.booleans())
def test_damaged_tags_are_read_or_refused_and_nothing_else(place, damage, deflated):
    made = dataset(np.zeros((4, 4, 3), np.uint8), PatientName="A^B", StudyDate="20240301", Laterality="R")
    made.SOPInstanceUID, made.PatientOrientation, made.AnatomicRegionSequence = "1.2", ["L", "F"], [Dataset()]
    if deflated:
        made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    whole = written(made)
    data = whole[:place] + damage + whole[place + len(damage) :]
    try:
        read_header(io.BytesIO(data))
        assert decode(data).pixels.shape[2] == 3
    except Refused as refusal:
        assert str(refusal).endswith(".")


def test_no_preamble_and_no_file_meta(pixels):
    whole = written(dataset(pixels))
    assert_shows(whole[132:], pixels)
    made, bare = dataset(pixels), io.BytesIO()
    del made.file_meta
    made.save_as(bare, implicit_vr=True, little_endian=True)
    assert_shows(bare.getvalue(), pixels)


@pytest.mark.parametrize("length", [133, 200, 420, 560, 100_000, -10])
def test_a_file_cut_short_is_refused(pixels, length):
    with pytest.raises(Refused, match="cut short"):
        decode(written(dataset(pixels))[:length])


@pytest.mark.filterwarnings("ignore")
def test_several_frames_are_refused_by_name(pixels):
    with pytest.raises(Refused, match="2 frames"):
        decode(written(dataset(np.stack([pixels, pixels]))))
    with pytest.raises(Refused, match="several frames"):
        decode(written(dataset(pixels, PixelData=pixels.tobytes() * 2)))
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG")
    made = dataset(pixels, PixelData=encapsulate([file.getvalue()] * 2, has_bot=False))
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    with pytest.raises(Refused, match="several frames"):
        decode(written(made))


@pytest.mark.parametrize(
    "kind",
    [uid.MediaStorageDirectoryStorage, uid.OphthalmicTomographyImageStorage, uid.EncapsulatedPDFStorage],
)
def test_other_objects_are_not_photographs(pixels, kind):
    with pytest.raises(NotAPhotograph, match=kind.name):
        header(dataset(pixels, SOPClassUID=kind))


@pytest.mark.parametrize(
    ("tags", "eye", "conflict"),
    [
        ({"ImageLaterality": "R"}, "R", False),
        ({"Laterality": "L"}, "L", False),
        ({"ImageLaterality": "U", "ImageType": ["ORIGINAL", "PRIMARY", "STEREO L"]}, None, False),
        ({"ImageLaterality": "B"}, None, True),
        ({"ImageLaterality": "R", "Laterality": "L"}, None, True),
    ],
)
def test_the_eye(pixels, tags, eye, conflict):
    found = header(dataset(pixels, **tags))
    assert (found.eye, bool(found.eye_conflict)) == (eye, conflict)


def test_the_tag_comes_before_the_name_and_a_conflict_is_told(score, retina):
    tagged = score(written(dataset(retina, ImageLaterality="L")), "x_OD.dcm")
    assert (tagged.eye, tagged.eye_source, tagged.reason) == ("L", "dicom", None)
    both = score(written(dataset(retina, ImageLaterality="B")))
    assert (both.eye_source, "both eyes" in both.reason) == ("image", True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "Müller^Zoë"), ("ISO_IR 192", "Иванов^Пётр"), ("GB18030", "王^小东")],
)
def test_identity(pixels, character_set, name):
    tags = {"PatientID": "007" * 30, "PatientBirthDate": "00000000", "ContentDate": "20240301"}
    found = header(dataset(pixels, SpecificCharacterSet=character_set, PatientName=name, **tags))
    assert (found.patient_name, found.patient_id) == (name.replace("^", " "), "007" * 30)
    assert (found.birth_date, found.visit_date) == (None, date(2024, 3, 1))


def test_the_study_and_the_whole_name(pixels):
    name = "Yamada^Tarou^^Dr.=山田^太郎"
    tags = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3", "AccessionNumber": "007"}
    found = header(
        dataset(pixels, SpecificCharacterSet="ISO_IR 192", PatientName=name, PatientSex="M", **tags)
    )
    assert (found.study_instance_uid, found.series_instance_uid, found.accession_number) == (*tags.values(),)
    assert (found.name_components, found.sex) == (name, "M")
    bare = header(dataset(pixels, PatientName="^^", PatientSex="U"))
    assert {bare.name_components, bare.sex, bare.study_instance_uid, bare.accession_number} == {None}


def test_real_cameras(scorer, shared_data):
    fundus = scorer.score(shared_data / "dicom" / "visucam-fundus-right.dcm")
    assert (fundus.status, fundus.eye, fundus.eye_source) == ("scored", "R", "dicom")
    outside = scorer.score(shared_data / "dicom" / "iolmaster-external-eye.dcm")
    assert (outside.status, outside.assessment) == ("ungradable", None)
