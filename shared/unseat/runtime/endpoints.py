"""/healthz, /readyz and /metrics, over HTTP, HTTPS or both."""

import logging
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from unseat.base.errors import InputError
from unseat.base.text import plain
from unseat.runtime import certificates
from unseat.runtime.edits import Edits

log = logging.getLogger(__name__)


class Https:
    def __init__(self, address: tuple[str, int], files: tuple[str, str] | None, tls13_only: bool = False) -> None:
        """`files` are a certificate and its key. Without them it signs one itself."""
        self.address, self._files = address, files
        self._minimum_version = ssl.TLSVersion.TLSv1_3 if tls13_only else ssl.TLSVersion.TLSv1_2
        self.context = self._latest = self._load()
        # A context keeps one certificate for each type of key, so a renewal gets a new context.
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._latest)

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = self._minimum_version
        if self._files:
            certificates.load(context, *self._files)
        else:
            certificates.load_self_signed(context)
        return context

    async def follow_files(self) -> None:
        """Certificates are renewed in place, long before a service is restarted."""
        edits = Edits(*self._files or ())
        while self._files:
            await edits.wait()
            try:
                self._latest = self._load()
            except InputError as error:
                log.warning("%s; the earlier certificate stays", error)


@asynccontextmanager
async def listen(
    not_ready: Callable[[], list[str]], address: tuple[str, int] | None, https: Https | None, with_metrics: bool
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reasons = not_ready()
        return web.Response(status=503 if reasons else 200, text="\n".join(map(plain, reasons or ["ok"])) + "\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def start(flag: str, host: str, port: int, context: ssl.SSLContext | None) -> None:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=context).start()
        except (OSError, UnicodeError) as error:
            raise InputError(f"{flag} {host}:{port}: {getattr(error, 'strerror', None) or error}") from error

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    app.add_routes([web.get("/metrics", metrics)] if with_metrics else [])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if address:
            await start("--http-address", *address, None)
        if https:
            await start("--bind-address and --secure-port", *https.address, https.context)
        yield
    finally:
        await runner.cleanup()
