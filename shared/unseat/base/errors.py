"""Failures that are reported as a message, without a traceback."""


class InputError(Exception):
    """A file or a flag is wrong. The command exits with 2."""


class Unavailable(Exception):
    """A server is out of reach or refuses. A service tries again; a command exits with 1."""
