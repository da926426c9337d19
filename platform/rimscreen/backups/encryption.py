"""A backup's files as `age` files, for public keys. The machine that makes them cannot read them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyrage

from rimscreen.core.problems import Problem


class Encryption:
    """With no keys, files are written and read as they are."""

    def __init__(self, public_keys: Sequence[str] = (), key_file: Path | None = None) -> None:
        try:
            self.recipients = [pyrage.x25519.Recipient.from_str(key.strip()) for key in public_keys]
        except pyrage.RecipientError:
            # Not quoted, since it may be the secret key.
            raise Problem("--encrypt-to takes an age public key, which begins with age1.") from None
        self.public_keys = sorted(set(map(str, self.recipients)))
        self.identities = _identities_in(key_file) if key_file else []

    @contextmanager
    def writing(self, file: IO[bytes]) -> Iterator[IO[bytes]]:
        """What is not yet encrypted waits in a nameless file in TMPDIR, and never on the backup's disk."""
        if not self.recipients:
            yield file
            return
        with tempfile.TemporaryFile() as plain:
            yield plain
            plain.seek(0)
            try:
                pyrage.encrypt_io(plain, file, self.recipients)
            except pyrage.EncryptError as error:
                raise Problem(f"Cannot write the backup: {error}") from error

    @contextmanager
    def reading(self, path: Path) -> Iterator[IO[bytes]]:
        with path.open("rb") as file:
            if not self.identities:
                yield file
                return
            with tempfile.TemporaryFile() as plain:
                try:
                    pyrage.decrypt_io(file, plain, self.identities)
                except pyrage.DecryptError as error:
                    raise Problem(f"That key does not open {path}: {error}") from error
                plain.seek(0)
                yield plain


def _identities_in(key_file: Path) -> list[pyrage.x25519.Identity]:
    """As `age-keygen` writes it."""
    try:
        lines = [line.strip() for line in key_file.read_text("utf-8-sig").splitlines()]
        found = [pyrage.x25519.Identity.from_str(line) for line in lines if line and not line.startswith("#")]
    except OSError as error:
        raise Problem(f"Cannot read the file that --key names: {error.strerror}.") from None
    except (UnicodeError, pyrage.IdentityError):
        found = []
    if not found:
        raise Problem(f"{key_file} is not an age key file, whose key begins with AGE-SECRET-KEY-1.")
    return found
