"""Failures that we expect. Each message is a sentence for the user, and `status` is its HTTP code."""


class Problem(Exception):
    status = 400


class Unauthenticated(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    """Also for what belongs to another site, so that its existence is not revealed."""

    status = 404


class Conflict(Problem):
    status = 409


class Throttled(Problem):
    status = 429


class Unavailable(Problem):
    """The database, the object store or the broker is out. Trying again later may work."""

    status = 503
