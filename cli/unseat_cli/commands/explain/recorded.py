"""Gathers a pod's story from the bus."""

import time
from argparse import Namespace
from collections import defaultdict

import anyio

from unseat.bus import Bus
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.messages import MOVE_RECORDS, Decision, Move
from unseat.protocol.status import EvictorStatus
from unseat_cli.commands.explain.stories import Departure, Story, add_recorded_origin, is_leaving, recorded
from unseat_cli.flags.bus import connector
from unseat_cli.output.terminal import progress
from unseat_cli.readers import records
from unseat_cli.readers.history import current_view, each_decision, pod_events
from unseat_cli.readers.subjects import Subject


def from_the_bus(args: Namespace, subject: Subject) -> tuple[Cluster, list[Story], list[str]]:
    """The cluster, the stories, and notes on how far they can be trusted."""

    async def gather() -> tuple[Cluster, list[Story], list[str]]:
        async with connector(args)() as bus:
            status = next(iter(await records.statuses(bus, now := time.time())), None)
            # Read first, so that a pod which we evict meanwhile is not seen gone before its move or decision is seen.
            cluster = await current_view(bus)
            return cluster, await _stories(bus, cluster, subject, status), _notes(status, now)

    with progress("Reading the history"):
        return anyio.run(gather)


async def _stories(bus: Bus, cluster: Cluster, subject: Subject, status: EvictorStatus | None) -> list[Story]:
    namespace = subject.only_namespace
    departures = await _departures(bus, cluster, subject, namespace)
    moves = {move.pod.uid: move for move in await records.read(bus, MOVE_RECORDS, Move)}
    pods = {uid: each.pod for uid, each in departures.items()}
    pods |= {uid: pod for uid, pod in cluster.pods.items() if subject.covers_pod(cluster, pod)}
    stories = {uid: Story(pod.path, uid, pod.node, workload_name(cluster, pod)) for uid, pod in pods.items()}
    decided: defaultdict[str, list[Decision]] = defaultdict(list)
    evictions: dict[str, Decision] = {}
    replaced: dict[str, str] = {}  # by a replacement's UID, that of the pod before it
    async for decision in each_decision(bus, namespace=namespace):
        if decision.verdict == "evict" and not decision.dry_run:
            evictions[decision.uid] = decision
        if decision.replacement:
            replaced[decision.replacement] = decision.uid
        if decision.uid in pods or subject.covers_decision(decision):
            decided[decision.uid].append(decision)
    for uid, decisions in decided.items():
        last = decisions[-1]
        stories[uid] = Story(last.pod, uid, last.node, last.workload, decisions=decisions)
    origins: dict[str, Decision | Move] = {move.replacement: move for move in moves.values()}
    origins |= {new: evictions[old] for new, old in replaced.items() if old in evictions}
    for uid, story in stories.items():
        recorded(story, cluster.pods.get(uid), departures.get(uid), moves.get(uid), status)
        if uid in origins:
            add_recorded_origin(story, origins[uid])
    return list(stories.values())


async def _departures(bus: Bus, cluster: Cluster, subject: Subject, namespace: str | None) -> dict[str, Departure]:
    """When each pod began to leave, and its last state, which says who removed it."""
    departures: dict[str, Departure] = {}
    async for event in pod_events(bus, namespace):
        pod = event.object
        if isinstance(pod, Pod) and (event.what == "removed" or is_leaving(pod)) and subject.covers_pod(cluster, pod):
            departures[pod.uid] = Departure(departures[pod.uid].time if pod.uid in departures else event.time, pod)
    return departures


def _notes(status: EvictorStatus | None, now: float) -> list[str]:
    if status is None or records.is_stale(status, now):
        return ["No evictor or dry run is at work now, so nothing is being evicted, and verdicts may be outdated."]
    if status.halted:
        return [f"Nothing is being evicted now: {status.halted}."]
    if not status.planners:
        return ["No planner is heard now, so nothing is being judged or evicted."]
    return []
