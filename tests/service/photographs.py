"""Files to upload, all made from the sample."""

import io
import zipfile
from functools import cache

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom import uid

from rimscreen.intake.sample import SAMPLE


def _jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92)
    return file.getvalue()


@cache
def _fundus(eye):
    left = Image.open(SAMPLE).resize((700, 700))
    return _jpeg(left if eye == "L" else ImageOps.mirror(left))


def fundus(eye="L", number=0):
    """Each number gives other bytes for the same picture."""
    return _fundus(eye) + str(number).encode()


def blank():
    return _jpeg(Image.new("RGB", (600, 600), "black"))


def dicom(eye="L", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(np.asarray(Image.open(io.BytesIO(_fundus(eye)))), "RGB", 8)
    defaults = {"PatientID": "007", "StudyDate": "20240301", "ImageLaterality": eye}
    dataset.update({"SpecificCharacterSet": "ISO_IR 192"} | defaults | tags)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()
