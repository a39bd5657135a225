"""Reads a busy watch in batches.

Waking up costs a process more than the change that wakes it, and each change wakes the watcher, NATS and every reader.
So once pods change steadily, the kernel is asked to collect them. A short burst, such as a step of a drain, is not
held up, and neither is a flood, which soon reaches the low-water mark.
"""

import asyncio
import math
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import aiohttp

BATCH_SECONDS = 0.2
BURST = 25  # reads
_LOW_WATER = 2**18


class Pace:
    """Allows a burst of reads, and then one for each BATCH_SECONDS."""

    def __init__(self) -> None:
        self._next = -math.inf

    def pause_after_read(self, now: float) -> float:
        self._next = min(max(self._next, now - (BURST - 1) * BATCH_SECONDS), now) + BATCH_SECONDS
        return max(0, self._next - now)


@contextmanager
def batching(response: aiohttp.ClientResponse) -> Iterator[Callable[[], None]]:
    """Yields what to call after each read. Pausing the transport would not do: under TLS it goes on waking."""
    loop, pace = asyncio.get_running_loop(), Pace()
    transport = response.connection and response.connection.transport
    connection = transport and transport.get_extra_info("socket")
    timer: asyncio.TimerHandle | None = None

    def wake_at(size: int) -> None:
        with suppress(OSError):
            if connection and transport and not transport.is_closing():  # or the descriptor may be another's by now
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    def resume() -> None:
        nonlocal timer
        timer = None
        wake_at(1)

    def after_read() -> None:
        nonlocal timer
        if not timer and (pause := pace.pause_after_read(loop.time())):
            wake_at(_LOW_WATER)
            timer = loop.call_later(pause, resume)

    try:
        yield after_read
    finally:
        if timer:  # the connection goes back to the pool
            timer.cancel()
            resume()
