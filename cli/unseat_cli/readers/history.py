"""What the bus has recorded, for the commands that only read."""

from argparse import Namespace
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from msgspec.json import Decoder

from unseat.base.errors import InputError, Unavailable
from unseat.bus import Archive, Bus, Entry, Stream, stream_of
from unseat.cluster.state import Cluster
from unseat.protocol.messages import Decision, Event, UnknownVersion
from unseat.runtime import snapshots
from unseat.runtime.follower import follow_from
from unseat.runtime.reading import M, read
from unseat_cli.output.terminal import warn
from unseat_cli.readers.subjects import Subject, parse_subject

D = TypeVar("D", Decision, Event)
DECISION, EVENT = Decoder(Decision), Decoder(Event)
_CLOCK_SKEW_SECONDS = 60  # between a service, which dates a message, and NATS, which dates its arrival


@dataclass(frozen=True)
class Selection:
    since: float
    until: float
    namespace: str | None = None
    workload: Subject | None = None
    node: str | None = None
    verdicts: tuple[str, ...] = ()

    @classmethod
    def of(cls, args: Namespace) -> "Selection":
        since, until = args.since or 0, float("inf") if args.until is None else args.until
        if until < since:
            raise InputError("--until lies before --since")
        workload = parse_subject([args.workload], args.namespace, any_kind=True) if args.workload else None
        return cls(since, until, args.namespace, workload, args.node, tuple(getattr(args, "verdict", ()) or ()))

    def covers(self, pod: str, workload: str, node: str) -> bool:
        namespace = pod.partition("/")[0]
        return (
            self.namespace in (None, namespace)
            and self.node in (None, node)
            and (self.workload is None or self.workload.covers_workload(namespace, workload))
        )

    def matches(self, decision: Decision) -> bool:
        return (
            self.since <= decision.time <= self.until
            and (not self.verdicts or decision.verdict in self.verdicts)
            and self.covers(decision.pod, decision.workload, decision.node)
        )


def archive(bus: Bus) -> Archive:
    assert isinstance(bus, Archive), "only NATS keeps a history"
    return bus


def readable(entries: Iterable[Entry], decoder: "Decoder[M]") -> Iterator[tuple[int, M]]:
    for sequence, subject, data in entries:
        try:
            yield sequence, read(data, decoder)
        except (ValueError, UnknownVersion) as error:
            warn(f"skipped {subject} at {sequence}: {error}")


async def start_of(bus: Bus, since: float | None, stream: Stream) -> int:
    return await archive(bus).sequence_before(since - _CLOCK_SKEW_SECONDS, stream) if since else 0


async def _recorded(
    bus: Bus, root: str, decoder: "Decoder[D]", namespace: str | None, since: float | None
) -> AsyncIterator[D]:
    """The messages under the subject `root`, the oldest first. Picking them by subject spares decoding the others."""
    stream, ending = stream_of(root), f".{namespace}" if namespace else ""
    async for entries in bus.scan(await start_of(bus, since, stream), stream):
        picked = (entry for entry in entries if entry.subject.startswith(root) and entry.subject.endswith(ending))
        for _, message in readable(picked, decoder):
            if message.time >= (since or 0):
                yield message


def each_decision(bus: Bus, since: float | None = None, namespace: str | None = None) -> AsyncIterator[Decision]:
    return _recorded(bus, "decision.", DECISION, namespace, since)


def pod_events(bus: Bus, namespace: str | None, since: float | None = None) -> AsyncIterator[Event]:
    return _recorded(bus, "event.pod.", EVENT, namespace, since)


async def current_view(bus: Bus) -> Cluster:
    """The cluster as the watcher last published it."""
    pointer = await snapshots.latest(bus)
    if pointer is None:
        raise Unavailable("the watcher has not stored a snapshot yet")
    async with follow_from(bus, pointer) as follower:
        while not follower.caught_up:
            for _ in follower.apply(await follower.receive(), ignore=("plan.", "control.")):
                pass
        return follower.cluster
