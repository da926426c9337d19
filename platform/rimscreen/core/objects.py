"""The object store: a folder, or an S3 bucket. A write is whole and durable once `put` returns."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, BinaryIO, Protocol, cast
from urllib.parse import unquote

import urllib3
from minio import Minio
from minio.credentials.providers import StaticProvider
from minio.error import MinioException, S3Error
from pydantic import AnyHttpUrl

from rimscreen.core.aws_keys import find_keys
from rimscreen.core.problems import NotFound, Unavailable
from rimscreen.core.settings import Settings

CHUNK_BYTES = 1 << 20
SECONDS_TO_WRITE = 3600
MISSING = "The file is not in the object store."
MADE_MEANWHILE = ("BucketAlreadyOwnedByYou", "OperationAborted")  # by a process that started with this one
# S3 fails a call now and then, and expects it again. A store that is down is reported within seconds.
RETRIES = urllib3.Retry(
    total=4,
    connect=1,
    read=1,
    other=0,
    backoff_factor=0.2,
    status_forcelist=(500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class Objects(Protocol):
    def put(self, key: str, file: IO[bytes]) -> None: ...

    def get(self, key: str) -> bytes: ...

    def chunks(self, key: str) -> Iterator[bytes]:
        """An object too large to hold in memory."""

    def keys(self, folder: str = "") -> Iterator[str]: ...

    def dated(self, folder: str) -> Iterator[tuple[str, datetime]]:
        """Each key, with when it was last written."""

    def has(self, key: str) -> bool: ...

    def delete(self, key: str) -> None:
        """It is no fault if the object is not there."""

    def prepare(self) -> None:
        """Makes the folder or bucket if need be, and so shows that the store can be reached."""

    def tidy(self) -> None:
        """Removes what a killed process left half written."""


def open_objects(settings: Settings) -> Objects:
    return Bucket(settings.s3_url) if settings.s3_url else Folder(settings.in_data("objects"))


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.partials = root, root / "partial"

    def put(self, key: str, file: IO[bytes]) -> None:
        path = self.root / key
        file.seek(0)
        with self._outages():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.partials.mkdir(exist_ok=True)
            descriptor, partial = tempfile.mkstemp(dir=self.partials, suffix=".partial")
            try:
                with os.fdopen(descriptor, "wb") as out:
                    shutil.copyfileobj(file, out)
                    out.flush()
                    os.fsync(descriptor)
                Path(partial).replace(path)
            finally:
                Path(partial).unlink(missing_ok=True)
            # The new name survives a power cut only once its folder is synced too.
            sync(path.parent)

    def get(self, key: str) -> bytes:
        with self._outages(), self._open(key) as file:
            return file.read()

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._outages(), self._open(key) as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def keys(self, folder: str = "") -> Iterator[str]:
        with self._outages():
            self.root.stat()
            for path in (self.root / folder).rglob("*"):
                if path.is_file() and path.suffix != ".partial":
                    yield path.relative_to(self.root).as_posix()

    def dated(self, folder: str) -> Iterator[tuple[str, datetime]]:
        for key in self.keys(folder):
            with self._outages(), suppress(FileNotFoundError):
                yield key, datetime.fromtimestamp((self.root / key).stat().st_mtime, UTC)

    def has(self, key: str) -> bool:
        with self._outages():
            return (self.root / key).is_file()

    def _open(self, key: str) -> BinaryIO:
        self.root.stat()  # without its root, the store is out, and the file is not lost
        try:
            return (self.root / key).open("rb")
        except FileNotFoundError:
            raise NotFound(MISSING) from None

    def delete(self, key: str) -> None:
        with self._outages():
            self.root.stat()
            (self.root / key).unlink(missing_ok=True)

    def prepare(self) -> None:
        with self._outages():
            self.root.mkdir(exist_ok=True)

    def tidy(self) -> None:
        with self._outages():
            for path in self.partials.glob("*"):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < time.time() - SECONDS_TO_WRITE:
                        path.unlink()

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"Cannot use the object store (RIMSCREEN_DATA): {error.strerror}.") from error


class Bucket:
    def __init__(self, url: AnyHttpUrl) -> None:
        self.name = (url.path or "").strip("/")
        # The client's own timeouts are five minutes.
        http = urllib3.PoolManager(timeout=20, retries=RETRIES, maxsize=16)
        keys = url.username and StaticProvider(unquote(url.username), unquote(url.password or ""))
        self.client = Minio(
            endpoint=f"{url.host}:{url.port}",
            credentials=keys or find_keys(http),
            secure=url.scheme == "https",
            region=dict(url.query_params()).get("region"),
            http_client=http,
        )

    def put(self, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with self._outages():
            self.client.put_object(
                bucket_name=self.name, object_name=key, data=cast(BinaryIO, file), length=size
            )

    def get(self, key: str) -> bytes:
        with self._outages(), self.client.get_object(bucket_name=self.name, object_name=key) as response:
            return response.read()

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._outages(), self.client.get_object(bucket_name=self.name, object_name=key) as response:
            yield from response.stream(CHUNK_BYTES)

    def keys(self, folder: str = "") -> Iterator[str]:
        return (key for key, _ in self.dated(folder))

    def dated(self, folder: str) -> Iterator[tuple[str, datetime]]:
        prefix = folder and f"{folder}/"
        with self._outages():
            for found in self.client.list_objects(bucket_name=self.name, prefix=prefix, recursive=True):
                yield found.object_name, found.last_modified

    def has(self, key: str) -> bool:
        with suppress(NotFound), self._outages():
            return bool(self.client.stat_object(bucket_name=self.name, object_name=key))
        return False

    def delete(self, key: str) -> None:
        with self._outages():
            self.client.remove_object(bucket_name=self.name, object_name=key)

    def prepare(self) -> None:
        with self._outages():
            try:
                if not self.client.bucket_exists(bucket_name=self.name):
                    self.client.make_bucket(bucket_name=self.name)
            except S3Error as error:
                if error.code not in MADE_MEANWHILE:
                    raise

    def tidy(self) -> None:
        """A bucket shows no object until it is whole."""

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (MinioException, urllib3.exceptions.HTTPError, ValueError, OSError) as error:
            if isinstance(error, S3Error) and error.code == "NoSuchKey":
                raise NotFound(MISSING) from None
            cause = error.message if isinstance(error, S3Error) else getattr(error, "reason", error)
            raise Unavailable(f"Cannot use the object store (RIMSCREEN_S3_URL): {cause}") from error
