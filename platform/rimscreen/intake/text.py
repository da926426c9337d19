"""Bytes as text."""

import chardet


def encoding_of(data: bytes) -> str | None:
    """None if the bytes are not text."""
    return chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True, compat_names=False)[
        "encoding"
    ]
