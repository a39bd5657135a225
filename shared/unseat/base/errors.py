"""Failures that are reported as a message, without a traceback."""


class InputError(Exception):
    """A file or a flag is wrong. The command exits with 2."""


class Unfinished(Exception):
    """Pods are left that had to go. The command has said which, and exits with `code`."""

    STUCK, TIMED_OUT, INTERRUPTED = 3, 4, 130

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code


class Unavailable(Exception):
    """A server is out of reach or refuses. A service tries again; a command exits with 1."""
