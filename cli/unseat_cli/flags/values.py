"""What flags take. Each function is an argparse `type`."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from datetime import datetime

from unseat.base.units import parse_duration

_TRUE, _FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")


def file(text: str) -> str:
    if not text:  # as from an unset shell variable; it must not pass for a flag that was left out
        raise ArgumentTypeError("the file name is empty")
    return text


def text(given: str) -> str:
    if not given.strip():  # as from an unset shell variable; an empty selector would match everything
        raise ArgumentTypeError("it is empty")
    return given.strip()


def boolean(text: str) -> bool:
    """As Go spells them."""
    if text not in _TRUE + _FALSE:
        raise ArgumentTypeError(f"{text!r} is neither true nor false")
    return text in _TRUE


def duration(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
    if seconds < 0:
        raise ArgumentTypeError("it must not be negative")
    return seconds


def positive_duration(text: str) -> float:
    if not (seconds := duration(text)):
        raise ArgumentTypeError("it must be above 0")
    return seconds


def moment(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = None
    if parsed is None or parsed.tzinfo is None:
        raise ArgumentTypeError(f"{text!r} is not a time with a zone; write one like 2026-06-01T12:00:00Z")
    if not 1970 <= parsed.year < 3000:
        raise ArgumentTypeError(f"{text!r} is not between the years 1970 and 2999")
    return parsed


def port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def address(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not parts or int(parts[2]) > 65535:
        raise ArgumentTypeError(f"{text!r} is not HOST:PORT; write one like 127.0.0.1:8080 or :8080")
    return parts[1], int(parts[2])


def node(name: str) -> str:
    return text(name.removeprefix("node/"))  # as `kubectl get -o name` prints it


def _matching(pattern: str, otherwise: str) -> Callable[[str], str]:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ArgumentTypeError(f"{name!r} {otherwise}")
        return name

    return check


cluster = _matching(
    r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", "must be at most 40 lower-case letters, digits and inner hyphens"
)
namespace = _matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "is not the name of a namespace")
object_name = _matching(
    r"[a-z0-9]([-.a-z0-9]{0,238}[a-z0-9])?", "must be at most 240 lower-case letters, digits, inner dots and hyphens"
)
durable = _matching(r"[-_a-zA-Z0-9]{1,64}", "must be at most 64 letters, digits, hyphens and underscores")
