"""Uploaded files, as the object store gives them back."""

import hashlib
import logging

from rimscreen.core.keys import original_key
from rimscreen.core.objects import Objects
from rimscreen.core.problems import NotFound

log = logging.getLogger(__name__)


def read_original(objects: Objects, sha256: str) -> bytes:
    """Other bytes may show another patient's eye, so they count as a lost file."""
    data = objects.get(original_key(sha256))
    if hashlib.sha256(data).hexdigest() != sha256:
        log.error("%s is damaged in the object store.", original_key(sha256))
        raise NotFound(
            "The stored file is not the one that was uploaded. Upload it again to repair it.", code="damaged"
        )
    return data
