"""Sentences about what NATS keeps: how far back the history reaches, and whether the store is full."""

import math

from unseat.base.units import format_duration, format_time
from unseat.bus import Archive, Bus, Usage
from unseat_cli.readers.history import archive

_SHORTEST_SAMPLE = 600  # seconds of history from which its rate of growth is estimated
_NEARLY = 0.95
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")


async def store_sentences(bus: Bus) -> list[str]:
    """For `status`. A full store comes first, since it stops evictions."""
    store = archive(bus)
    log, decisions = await store.usage("log"), await store.usage("decisions")
    sentences = (
        await _full(store),
        f"The history holds {_extent('events', log)}, and {_extent('decisions', decisions)}.",
        shortfall("events", log),
        shortfall("decisions", decisions),
    )
    return [each for each in sentences if each]


async def _full(store: Archive) -> str | None:
    """A watcher that can write again begins with a snapshot, which ends the matter."""
    full = await store.last_full()
    if full is None or any(snapshot.time > full.time for snapshot in await store.snapshots()):
        return None
    return (
        f"NATS's store is full, so nothing is being evicted: it refused a write at {format_time(full.time)} "
        f'("{full.refusal}"). Give NATS more storage, or lower --retention-size (nats.retentionSize in the chart).'
    )


def _extent(what: str, usage: Usage) -> str:
    return f"{what} since {format_time(usage.first_time)} ({_size(usage.bytes)})" if usage.messages else f"no {what}"


def shortfall(what: str, usage: Usage) -> str | None:
    """Says so if, at the stream's rate so far, its size or its count will end it before its age does."""
    by_size = usage.bytes / usage.most_bytes if usage.most_bytes else 0
    by_count = usage.messages / usage.most_messages if usage.most_messages else 0
    filled, span = max(by_size, by_count), usage.last_time - usage.first_time
    if not filled or (span < _SHORTEST_SAMPLE and filled < _NEARLY):
        return None
    if (horizon := span / filled) >= _NEARLY * usage.most_seconds:
        return None
    limit = _size(usage.most_bytes) if by_size >= by_count else f"{usage.most_messages:,} messages"
    daily = f" A day of them takes {_size(usage.bytes * 86400 / span)}." if span >= _SHORTEST_SAMPLE else ""
    return (
        f"At this cluster's rate, {what} are kept for about {_roughly(horizon)}, not {_roughly(usage.most_seconds)}, "
        f"because they are limited to {limit}.{daily} To keep more, raise --retention-size (nats.retentionSize in "
        "the chart)."
    )


def _roughly(seconds: float) -> str:
    unit = 3600 if seconds >= 3 * 3600 else 60 if seconds >= 60 else 1
    return format_duration(round(seconds / unit) * unit)


def _size(size: float) -> str:
    power = min(int(math.log(max(size, 1), 1024)), len(_UNITS) - 1)
    return f"{size / 1024**power:.{1 if power else 0}f} {_UNITS[power]}"
