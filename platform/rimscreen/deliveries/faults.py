from rimscreen.core.problems import Problem


class Unreachable(Problem):
    """The destination takes nothing just now, so all its results wait. The sentence names no patient."""

    status, code = 409, "unreachable"


class NotTaken(Problem):
    """One result did not arrive. The others go on."""

    code = "not_taken"
