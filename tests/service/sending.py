"""DCMTK's tools as a camera, and DICOM files for them to send."""

import io
import os
import subprocess
from pathlib import Path

import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from rimscreen.core.database import now
from rimscreen.intake import batches, listeners
from rimscreen.intake.sources import NewSource, add_source
from rimscreen.records.tables.intake import Batch
from tests.needs import program
from tests.service.photographs import dicom
from tests.service.servers import PATIENCE, eventually, free_port

# For each transfer syntax, the tool that writes it and the option with which storescu offers it.
SYNTAXES = {
    uid.ImplicitVRLittleEndian: (["dcmconv", "+ti"], "-xi"),
    uid.ExplicitVRLittleEndian: (["dcmconv", "+te"], "-xe"),
    uid.ExplicitVRBigEndian: (["dcmconv", "+tb"], "-xb"),
    uid.DeflatedExplicitVRLittleEndian: (["dcmconv", "+td"], "-xd"),
    uid.RLELossless: (["dcmcrle"], "-xr"),
    uid.JPEGBaseline8Bit: (["dcmcjpeg", "+eb"], "-xy"),
    uid.JPEGExtended12Bit: (["dcmcjpeg", "+ee"], "-xx"),
    uid.JPEGLosslessSV1: (["dcmcjpeg", "+e1"], "-xs"),
    uid.JPEGLSLossless: (["dcmcjpls"], "-xt"),
    uid.JPEGLSNearLossless: (["dcmcjpls", "+en"], "-xu"),
    uid.JPEG2000Lossless: (None, "-xv"),
    uid.JPEG2000: (None, "-xw"),
}
NO_DELAY = os.environ | {"TCP_NODELAY": "1"}


def tool(name):
    """pynetdicom installs scripts with some of the same names."""
    return Path(program("dcmdump")).with_name(name)


def dcmtk(name, *arguments):
    return subprocess.run(
        [tool(name), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=NO_DELAY,
        timeout=PATIENCE,
    )


def instance(eye="L", **tags):
    """With the ids that an archive insists on."""
    ids = {name: uid.generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")}
    return dicom(eye, **ids | tags)


def edited(data, **tags):
    dataset, file = pydicom.dcmread(io.BytesIO(data)), io.BytesIO()
    dataset.update(tags)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def in_syntax(syntax, data, path):
    command, _ = SYNTAXES[syntax]
    if command:
        path.write_bytes(data)
        assert dcmtk(*command, path, path).returncode == 0
    else:
        dataset, frame = pydicom.dcmread(io.BytesIO(data)), io.BytesIO()
        Image.fromarray(dataset.pixel_array).save(frame, "JPEG2000", no_jp2=True, mct=0)
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([frame.getvalue()]), syntax
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.save_as(path)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    return path


def let_settle(clinic):
    """As if the sources had sent nothing for the last minute."""
    clinic.set(Batch, active_at=now() - batches.IDLE_LIMIT_OF_A_SOURCE)
    batches.sweep_batches(clinic.database)


class Camera:
    """A source, and a real listener for it."""

    def __init__(self, clinic, installation):
        self.clinic, self.installation, self.port = clinic, installation, free_port()
        with clinic.database.write() as db:
            self.id = add_source(db, "command_line", NewSource(ae_title="CAMERA")).id

    def listen(self):
        self.process = self.installation.start("dicom", "--port", self.port, "--processes", 1)
        eventually(lambda: self.process.poll() is not None or self._beats())
        assert self.process.poll() is None, self.installation.log.read_text()
        return self

    def address(self, calling="CAMERA", called="RIMSCREEN"):
        return ["-aet", calling, "-aec", called, "127.0.0.1", str(self.port)]

    def echo(self, *options, **titles):
        return dcmtk("echoscu", *options, *self.address(**titles))

    def store(self, *files, options=(), **titles):
        """Paths or bytes, in one association. Returns what storescu said."""
        paths = [self._saved(number, file) for number, file in enumerate(files)]
        return dcmtk("storescu", "-v", "-R", "-nh", *options, *self.address(**titles), *paths).stdout

    def _saved(self, number, file):
        if isinstance(file, Path):
            return file
        (path := self.installation.folder / f"{number}.dcm").write_bytes(file)
        return path

    def _beats(self):
        with self.clinic.database.read() as db:
            return listeners.live(db)


def multipart(*files, boundary="a=b"):
    """The options of a STOW-RS request."""
    opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    return {
        "data": b"".join(opening + file + b"\r\n" for file in files) + f"--{boundary}--".encode(),
        "headers": {"Content-Type": f'multipart/related; type="application/dicom"; boundary="{boundary}"'},
    }
