"""Failures that we expect.

Each has a sentence for the user, a `code` for programs, which never read the sentence, and an HTTP `status`.
"""


class Problem(Exception):
    status, code = 400, "invalid"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        """Give a code of its own to a failure that a program must tell from others of its class."""
        super().__init__(message)
        self.code = code or self.code


class Unauthenticated(Problem):
    status, code = 401, "unauthenticated"


class Forbidden(Problem):
    status, code = 403, "forbidden"


class NotFound(Problem):
    """Also for what belongs to another site, so that its existence is not revealed."""

    status, code = 404, "not_found"


class Conflict(Problem):
    status, code = 409, "conflict"


class Throttled(Problem):
    status, code = 429, "throttled"


class Unavailable(Problem):
    """The database, the object store or the broker is out. Trying again later may work."""

    status, code = 503, "unavailable"
