"""Writes the exports that are too long for a request."""


def export() -> None: ...
