"""Runs services until a signal, with their probes and metrics."""

import logging
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Protocol

import anyio

from unseat.runtime import memory
from unseat.runtime.endpoints import Https, listen

_PROGRESS_SECONDS = 10
log = logging.getLogger(__name__)


class Service(Protocol):
    async def run(self) -> None: ...

    def not_ready(self) -> str | None:
        """The reason, unless it is at work or standing by."""


async def serve(
    services: Sequence[Service],
    address: tuple[str, int] | None,
    https: Https | None = None,
    metrics: bool = True,
    until: Callable[[], Awaitable[None]] = anyio.sleep_forever,
) -> None:
    """Returns after a signal, or after `until` has, when every service has cleaned up."""

    def reasons() -> list[str]:
        return list(dict.fromkeys(reason for service in services if (reason := service.not_ready())))

    async def stop_after(event: Callable[[], Awaitable[object]]) -> None:
        await event()
        tasks.cancel_scope.cancel()

    async def look_after() -> None:
        await _announce_start(reasons)
        await memory.keep_tidy()

    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(listen(reasons, address, https, metrics))
            tasks = await stack.enter_async_context(anyio.create_task_group())
            for service in services:
                tasks.start_soon(service.run)
            if https:
                tasks.start_soon(https.follow_files)
            tasks.start_soon(look_after)
            tasks.start_soon(stop_after, until)
            await stop_after(signals.__anext__)


async def _announce_start(reasons: Callable[[], list[str]]) -> None:
    """A large cluster takes a while to load, and the log should not be silent meanwhile."""
    began = anyio.current_time()
    due = began + _PROGRESS_SECONDS
    while pending := reasons():
        if (now := anyio.current_time()) > due:
            log.info("not ready after %.0f s: %s", now - began, "; ".join(pending))
            due = now + max(_PROGRESS_SECONDS, (now - began) / 2)
        await anyio.sleep(0.1)
    log.info("ready after %.1f s", anyio.current_time() - began)
