"""Notes when messages pass on NATS."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager

import nats


@contextmanager
def tap(url, *subjects):
    """Yields a growing list of arrival time, subject and payload."""
    heard, listening, done = [], threading.Event(), threading.Event()

    async def note(message):
        heard.append((time.monotonic(), message.subject, message.data))

    async def listen():
        async with await nats.connect(url) as client:
            for subject in subjects:
                await client.subscribe(subject, cb=note)
            await client.flush()
            listening.set()
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=asyncio.run, args=[listen()], daemon=True)
    thread.start()
    try:
        if not listening.wait(30):
            raise TimeoutError(f"waited 30 s for {url}")
        yield heard
    finally:
        done.set()
        thread.join(5)


def first_intent(heard, start=0):
    """When the first plan that wants an eviction arrived."""
    plans = ((moment, json.loads(data)) for moment, subject, data in heard[start:] if ".plan." in subject)
    return next(
        (moment for moment, plan in plans if any(each["verdict"] == "evict" for each in plan["findings"])), None
    )
