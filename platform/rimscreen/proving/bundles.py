"""Bundles in the object store. A bundle is data only: nothing in one is ever imported or unpickled."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

import sqlalchemy as sa

from rimscreen.core.keys import model_key
from rimscreen.core.objects import Objects
from rimscreen.core.problems import NotFound, Problem, Unavailable
from rimscreen.core.programme import Programme
from rimscreen.records.models import keep_version
from rimscreen.records.tables.models import ModelVersion
from rimscreen_models.bundle import FILES, Bundle, Fitted

MAX_BUNDLE_BYTES = 256_000_000
MAX_FIGURES_BYTES = 1_000_000
_NAMES = {"bundle.json", *(name for names in FILES.values() for name in names)}


def store(objects: Objects, bundle: Bundle) -> None:
    for name in bundle.fitted.files:
        with (bundle.folder / name).open("rb") as file:
            objects.put(model_key(bundle.fitted.digests[name]), file)


def store_installed(programme: Programme) -> None:
    """Before any other is used, so that the programme can go back to it after an upgrade too."""
    keep_version(programme)
    unstored = (ModelVersion.name == programme.bundle.version) & (ModelVersion.state == "figures")
    with programme.database.read() as db:
        if not db.scalar(sa.select(sa.exists().where(unstored))):
            return
    try:
        programme.bundle.verify()
    except ValueError as error:
        raise Problem(f"RIMSCREEN_MODEL: {error}") from error
    store(programme.objects, programme.bundle)
    with programme.database.write() as db:
        db.execute(sa.update(ModelVersion).where(unstored).values(state="ready"))


@contextmanager
def fetched(objects: Objects, fitted: Fitted) -> Iterator[Bundle]:
    """In a folder of its own, outside which ONNX Runtime lets no network read."""
    with TemporaryDirectory() as folder:
        bundle = Bundle(Path(folder), fitted.version, fitted)
        try:
            for name in fitted.files:
                with (bundle.folder / name).open("wb") as file:
                    file.writelines(objects.chunks(model_key(fitted.digests[name])))
            bundle.verify()
        except (NotFound, ValueError, OSError):
            raise Unavailable(
                f"The model {fitted.version} cannot be fetched whole from the object store. "
                "Upload it again, or put another in force."
            ) from None
        yield bundle


@contextmanager
def unzipped(file: IO[bytes]) -> Iterator[Bundle]:
    """From a ZIP of its folder. Any other file in that is passed over."""
    with TemporaryDirectory() as folder:
        try:
            _unzip(file, Path(folder))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
            raise Problem("The file is no ZIP that can be read. Send a ZIP of the model's folder.") from None
        try:
            bundle = Bundle.load(Path(folder))
            bundle.verify()
        except ValueError as error:
            raise Problem(str(error).replace(f"{folder}/", "").replace(folder, "The ZIP")) from None
        yield bundle


def _unzip(file: IO[bytes], folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        named = [(PurePosixPath(one.filename.replace("\\", "/")).name, one) for one in archive.infolist()]
        members = [(name, one) for name, one in named if name in _NAMES]
        if len(dict(members)) < len(members):
            raise Problem("The ZIP holds more than one model.")
        if sum(one.file_size for _, one in members) > MAX_BUNDLE_BYTES or any(
            one.file_size > MAX_FIGURES_BYTES for name, one in members if name == "bundle.json"
        ):
            raise Problem(f"A model may take {MAX_BUNDLE_BYTES // 10**6} MB, and its bundle.json 1 MB.")
        for name, member in members:
            with archive.open(member) as source, (folder / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
