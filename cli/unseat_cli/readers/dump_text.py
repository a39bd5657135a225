"""A snapshot's text, read a little at a time so that the file is never in memory as a whole."""

import codecs
import json
import os
from typing import BinaryIO, NamedTuple

MAX_BYTES = 4 * 2**30
CHUNK_BYTES = 2**18


class Part(NamedTuple):
    """An item of a document's list, or else the document itself, which follows its items and no longer has them."""

    source: object
    list_kind: str | None  # the document's kind; None while that may still follow
    is_item: bool


class Text:
    """Gives any Unicode file as UTF-8. `data` is the part that is in memory, and `position` how far that is used."""

    def __init__(self, file: BinaryIO) -> None:
        _check_size(os.fstat(file.fileno()).st_size)
        self._file, head = file, file.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._bytes_read = self._lines_dropped = self.position = 0
        self.data = self._decode(head)

    def _decode(self, chunk: bytes) -> bytes:
        self._bytes_read += len(chunk)
        _check_size(self._bytes_read)
        try:
            return self._decoder.decode(chunk, final=not chunk).encode()
        except UnicodeDecodeError as error:
            place = self._bytes_read - len(error.object) + error.start
            raise ValueError(f"byte {place} is not {error.encoding} text; save it as UTF-8") from error

    def extend(self) -> bool:
        """Reads on, and drops most of what is used. False at the end of the file."""
        chunk = self._file.read(max(CHUNK_BYTES, len(self.data) - self.position))
        dropped = max(0, self.position - CHUNK_BYTES)  # an error's hint looks back a few lines
        self._lines_dropped += self.data.count(b"\n", 0, dropped)
        self.data, self.position = self.data[dropped:] + self._decode(chunk), self.position - dropped
        return bool(chunk)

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


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError("a snapshot may be 4 GiB at most")
