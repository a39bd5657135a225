"""A snapshot's text, read a little at a time so that the file is never in memory as a whole."""

import codecs
import json
from typing import BinaryIO, NamedTuple

from unseat_cli.readers.dump_logs import LogBlanker

MAX_BYTES = 4 * 2**30
CHUNK_BYTES = 2**18
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04")  # how gzip and zip files begin


class Part(NamedTuple):
    """An item of a document's list, or else the document itself, which follows its items and no longer has them."""

    source: object
    list_kind: str | None  # the document's kind; None while that may still follow
    is_item: bool


class Text:
    """Gives any Unicode file as UTF-8. `data` is the part that is in memory, and `position` how far that is used."""

    def __init__(self, file: BinaryIO, bytes_before: int = 0) -> None:
        """`bytes_before` is how much the other files of the snapshot have taken of its limit."""
        self._file, head = file, file.read(4)
        if head.startswith(_ARCHIVES):
            raise ValueError("it is compressed; unpack it, and give the file or folder that it holds")
        self._encoding, self.logs = json.detect_encoding(head), LogBlanker()
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self.bytes_read = bytes_before
        self._bytes_decoded = self._lines_dropped = self.position = 0
        self.data = self._without_logs(head)

    def _without_logs(self, chunk: bytes) -> bytes:
        self.bytes_read += len(chunk)
        check_size(self.bytes_read)
        final = not chunk
        if self._encoding.startswith("utf-8"):  # logs need not be text, so they go first
            return self._decode(self.logs.feed(chunk, final), final)
        return self.logs.feed(self._decode(chunk, final), final)

    def _decode(self, chunk: bytes, final: bool) -> bytes:
        self._bytes_decoded += len(chunk)
        try:
            return self._decoder.decode(chunk, final).encode()
        except UnicodeDecodeError as error:
            place = self._bytes_decoded - len(error.object) + error.start
            raise ValueError(f"byte {place} is not {error.encoding} text; save it as UTF-8") from error

    def extend(self) -> bool:
        """Reads on, and drops most of what is used. False at the end of the file."""
        chunk = self._file.read(max(CHUNK_BYTES, len(self.data) - self.position))
        dropped = max(0, self.position - CHUNK_BYTES)  # an error's hint looks back a few lines
        self._lines_dropped += self.data.count(b"\n", 0, dropped)
        more = self._without_logs(chunk)
        self.data, self.position = self.data[dropped:] + more, self.position - dropped
        return bool(chunk or more)

    def ahead(self, size: int) -> bytes:
        """The next bytes, which stay unused."""
        while len(self.data) - self.position < size and self.extend():
            pass
        return self.data[self.position : self.position + size]

    def line(self, offset: int = 0) -> int:
        """The number of the line that is so far past `position`."""
        return self._lines_dropped + self.data.count(b"\n", 0, self.position + offset) + 1

    def recent(self) -> str:
        """The text that is in memory, with empty lines for all that came before."""
        return "\n" * self._lines_dropped + self.data.decode(errors="replace")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError("a snapshot may be 4 GiB at most")
