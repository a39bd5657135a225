"""Blanks the containers' logs that `kubectl cluster-info dump` writes between its lists."""

import re

_START = re.compile(rb"\n==== START (logs for [^=\n]{1,450}====)")
_LAST_LINE = re.compile(rb"\nCluster info dumped to standard output\s*\Z")  # from older versions of kubectl
_LONGEST_MARKER = 512
_TO_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


class LogBlanker:
    """Turns logs into spaces, so that errors still name the right line and byte.

    A log may hold any bytes, and need not end its last line. Only the marker that names its own container ends it.
    """

    def __init__(self) -> None:
        self.saw_logs = False
        self._held = b""  # the end of the last chunk, where a marker may have begun
        self._end = b""  # within a log, the marker that ends it

    def feed(self, chunk: bytes, final: bool) -> bytes:
        data, done, pieces = self._held + chunk, 0, []
        while True:
            if self._end and (found := data.find(self._end, done)) >= 0:
                pieces.append(data[done : found + len(self._end)].translate(_TO_SPACES))
                done, self._end = found + len(self._end), b""
            elif not self._end and (start := _START.search(data, done)):
                pieces.append(data[done : start.start()])
                done, self._end, self.saw_logs = start.start(), b"==== END " + start[1], True
            else:
                break
        if final and self._end:
            raise ValueError("it ends within a container's log; the file was probably cut short")
        cut = len(data) if final else max(done, len(data) - _LONGEST_MARKER)
        rest, self._held = data[done:cut], data[cut:]
        pieces.append(rest.translate(_TO_SPACES) if self._end else _LAST_LINE.sub(b"\n", rest) if final else rest)
        return b"".join(pieces)
