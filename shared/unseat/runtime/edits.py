"""Notices that files have changed. It polls, since a ConfigMap or Secret changes by a swap of links above the file."""

import os

import anyio

POLL_SECONDS = 1.0
_Stamp = tuple[int, ...] | None
# What is wrong with the last edit of this process's policy file. It is for the whole process, as its metric is.
policy_errors: list[str] = []


def _stamp(path: str) -> _Stamp:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class Edits:
    def __init__(self, *paths: str) -> None:
        self._paths = paths
        self._seen: list[_Stamp] | None = None

    async def wait(self) -> None:
        """Returns once the files have changed and then rested for a poll, so that none is read half written.

        The first call waits for no change, since there may have been one after the caller read the files.
        """
        now = list(map(_stamp, self._paths))
        while True:
            await anyio.sleep(POLL_SECONDS)
            before, now = now, list(map(_stamp, self._paths))
            if now == before != self._seen:
                self._seen = now
                return
