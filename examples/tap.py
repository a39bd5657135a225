"""Prints each eviction that NATS has kept, and then each new one. It needs nothing but nats-py.

    python tap.py nats://HOST:4222 CLUSTER

To log in, set NATS_USER and NATS_PASSWORD. The auditor's permissions are enough.
"""

import asyncio
import json
import os
import sys

import nats


async def tap(url: str, cluster: str) -> None:
    client = await nats.connect(
        url,
        user=os.environ.get("NATS_USER"),
        password=os.environ.get("NATS_PASSWORD"),
        inbox_prefix=f"_INBOX.unseat-{cluster}.reader",
    )
    stream, jetstream = f"unseat-{cluster}-decisions", client.jetstream()
    # No filter_subject: to serve one, NATS may load most of a long stream into memory.
    consumer = await jetstream.add_consumer(stream, ack_policy="none", inactive_threshold=60)
    subscription = await jetstream.pull_subscribe_bind(consumer.name, stream)
    while True:
        try:
            messages = await subscription.fetch(100)
        except TimeoutError:
            continue
        for message in messages:
            if not message.subject.startswith(f"unseat.{cluster}.decision.evict."):
                continue
            decision = json.loads(message.data)
            verb = "would evict" if decision["dryRun"] else "evicted"
            print(f"{verb} {decision['pod']} from {decision['node']}: {decision['detail']!r}", flush=True)


if __name__ == "__main__":
    asyncio.run(tap(*sys.argv[1:]))
