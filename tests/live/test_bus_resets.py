"""A connection that is reset, at any point."""

import random
import socket
import struct
import time
from contextlib import suppress
from threading import Thread

import pytest

from unseat.base.errors import Unavailable
from unseat.bus.link import Link
from unseat.bus.settings import Access

ATTEMPTS = 200


def reset_each(server):
    luck = random.Random(0)
    for _ in range(ATTEMPTS):
        with server.accept()[0] as connection, suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.sendall(b'INFO {"server_id":"x","max_payload":1000000,"headers":true}\r\n')
            if luck.random() < 0.5:
                connection.recv(10_000)
                connection.sendall(b"PONG\r\n")
            time.sleep(luck.random() / 2000)  # to vary the point
    server.close()


@pytest.mark.anyio
async def test_a_reset_is_always_an_outage_and_never_a_crash():
    server = socket.create_server(("127.0.0.1", 0))
    url = f"nats://127.0.0.1:{server.getsockname()[1]}"
    Thread(target=reset_each, args=[server], daemon=True).start()
    for _ in range(ATTEMPTS):
        link = Link(url, "test", Access())
        with pytest.raises(Unavailable):
            await link.open()
            await link.call_once("INFO", 1)
        await link.close()


@pytest.mark.anyio
async def test_a_reset_that_finds_a_request_unsent_is_reported_as_a_lost_connection(nats):
    link = Link(nats.url, "test", Access())
    await link.open()
    await link.call("INFO")
    link.client._transport._io_writer.transport.abort()
    with pytest.raises(Unavailable, match="the connection was lost"):
        await link.call("INFO")
    await link.close()
