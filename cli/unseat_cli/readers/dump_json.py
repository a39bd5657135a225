"""Cuts a JSON snapshot into its objects, without decoding them."""

import re
from collections.abc import Iterator

import msgspec

from unseat_cli.readers.dump_text import Part, Text

_START = re.compile(rb'[\s\[]*\{\s*"')
_NEXT_IS_JSON = re.compile(rb'---\s+(?=[\s\[]*\{\s*")')
_SPACE = re.compile(rb"[ \t\r\n]*")
_COMMA = re.compile(rb'[ \t\r\n]*,[ \t\r\n]*(?=[{"])')
_PROBLEM = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_RAW = msgspec.json.Decoder(msgspec.Raw)
_LOOKAHEAD = 1024
_CUT_SHORT = "the JSON ends too soon; the file was probably cut short"


def json_parts(text: Text) -> Iterator[Part]:
    """The parts of the JSON documents with which the text begins. It stops where YAML follows.

    There are several where the output of several commands was appended, or went through `jq '.items[]'`.
    """
    if not _START.match(text.ahead(_LOOKAHEAD)):
        return
    while first := _peek(text):
        if first in b"-#":
            if not (separator := _NEXT_IS_JSON.match(text.ahead(_LOOKAHEAD))):
                return
            text.position += separator.end()
        elif first == b"[":
            yield from _items(text, "")
            yield Part(msgspec.Raw(b'{"items": []}'), "", is_item=False)
        elif (small := _value_in_memory(text)) is not None:
            yield Part(small, None, is_item=False)
        else:
            yield from _large_document(text)


def _large_document(text: Text) -> Iterator[Part]:
    fields, kind = dict[str, msgspec.Raw](), None
    for _ in _members(text, b"{", b"}"):
        if _peek(text) != b'"':
            raise _invalid(text, "object keys must be strings")
        key = msgspec.json.decode(_value(text))
        _take(text, b":")
        if key == "items" and _peek(text) == b"[":
            yield from _items(text, kind)
            fields[key] = msgspec.Raw(b"[]")
        else:
            fields[key] = _value(text)
            kind = str(msgspec.json.decode(fields[key]) or "") if key == "kind" else kind
    yield Part(msgspec.Raw(msgspec.json.encode(fields)), kind, is_item=False)


def _items(text: Text, kind: str | None) -> Iterator[Part]:
    return (Part(_value(text), kind, is_item=True) for _ in _members(text, b"[", b"]"))


def _members(text: Text, opening: bytes, closing: bytes) -> Iterator[None]:
    """Stops before each member of an array or object, for the caller to read it."""
    _take(text, opening)
    while _peek(text) != closing:
        yield
        while comma := _COMMA.match(text.data, text.position):  # the usual case, in one step
            text.position = comma.end()
            yield
        if _peek(text) != closing:
            _take(text, b",")
            if _peek(text) == closing:
                raise _invalid(text, "trailing comma")
    _take(text, closing)


def _peek(text: Text) -> bytes:
    """Skips white space, and returns the next byte. Empty at the end of the file."""
    while space := _SPACE.match(text.data, text.position):
        text.position = space.end()
        if text.position < len(text.data) or not text.extend():
            break
    return text.data[text.position : text.position + 1]


def _take(text: Text, expected: bytes) -> None:
    if _peek(text) != expected:
        raise _invalid(text, f"expected '{expected.decode()}'")
    text.position += 1


def _value(text: Text) -> msgspec.Raw:
    """A value within a document, so something must follow it."""
    while (value := _value_in_memory(text)) is None:
        if not text.extend():
            raise ValueError(_CUT_SHORT)
    return value


def _value_in_memory(text: Text) -> msgspec.Raw | None:
    """The next value, if it and something after it have been read. msgspec tells where it ends only by complaining."""
    try:
        _RAW.decode(memoryview(text.data)[text.position :])
    except msgspec.DecodeError as error:
        if not (problem := _PROBLEM.fullmatch(str(error))):
            return None
        offset = int(problem[2])
        if problem[1] == "trailing characters":
            start, text.position = text.position, text.position + offset - 1
            return msgspec.Raw(text.data[start : text.position])
        if text.position + offset < len(text.data):  # otherwise it may be a number that goes on
            raise _invalid(text, problem[1], offset) from error
    return None


def _invalid(text: Text, problem: str, offset: int = 0) -> ValueError:
    return ValueError(f"line {text.line(offset)}: not valid JSON: {problem}" if _peek(text) else _CUT_SHORT)
