"""Runs services until a signal, with their probes and metrics."""

import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Protocol

import anyio
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from unseat.errors import InputError
from unseat.runtime.logs import start_logging

__all__ = ["Service", "serve", "start_logging"]


class Service(Protocol):
    async def run(self) -> None: ...

    def not_ready(self) -> str | None:
        """The reason, unless it is at work or standing by."""


async def serve(services: Sequence[Service], address: tuple[str, int] | None) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with _probes(services, *address) if address else nullcontext(), anyio.create_task_group() as tasks:
            for service in services:
                tasks.start_soon(service.run)
            await anext(signals)
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def _probes(services: Sequence[Service], host: str, port: int) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reasons = [reason for service in services if (reason := service.not_ready())]
        return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise InputError(f"--http-address {host}:{port}: {error.strerror}") from error
        yield
    finally:
        await runner.cleanup()
