"""`unseat audit --summary`: distinct pods by workload, beside those that somebody else evicted."""

from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from unseat.base.units import format_time
from unseat.bus import Archive, Connect
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.messages import Decision, Event
from unseat.runtime import snapshots
from unseat_cli.commands.audit.savings import read_savings
from unseat_cli.commands.audit.summary_output import COUNTS, Report, as_json, as_text
from unseat_cli.commands.audit.tally import Tally, standing
from unseat_cli.output.terminal import progress, warn
from unseat_cli.readers.history import Selection, archive, current_view, each_decision, pod_events
from unseat_cli.readers.store import shortfall


class Disruption(NamedTuple):
    pod: Pod
    time: float
    how: str


def disruption(event: Event) -> Disruption | None:
    """Kubernetes marks a pod that is evicted or preempted, and not one that is merely deleted."""
    pod = event.object
    if isinstance(pod, Pod) and (event.what == "removed" or not pod.active):
        for each in pod.conditions:
            if each.type == "DisruptionTarget" and each.status == "True":
                # Its time is in whole seconds, and matters for a pod that lingered.
                return Disruption(pod, min(event.time, each.since + 1) if each.since else event.time, each.reason)
        if pod.reason == "Evicted" and event.what == "changed":
            return Disruption(pod, event.time, "TerminationByKubelet")
    return None


class _Summary:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._tally = Tally()
        self._standing: dict[str, Decision] = {}  # verdicts from before the span, which held when it began
        self._ours: set[str] = set()
        self._seen: set[str] = set()
        self.others: dict[str, Disruption] = {}

    def take_decision(self, decision: Decision) -> None:
        uid, selection = decision.uid, self._selection
        if standing(decision) == "evicted":
            self._ours.add(uid)
        if decision.time < selection.since:
            self._standing.pop(uid, None)
            if standing(decision) not in (None, "evicted") and selection.matches(
                replace(decision, time=selection.since)
            ):
                self._standing[uid] = decision
        elif selection.matches(decision):
            self._tally.add(decision)

    def take_event(self, event: Event) -> None:
        """After all decisions."""
        if event.object.uid in self._standing:
            self._seen.add(event.object.uid)
        if (gone := disruption(event)) and gone.pod.uid not in self._ours:
            self.others.setdefault(gone.pod.uid, gone)

    @property
    def needs_cluster(self) -> bool:
        return bool(self._standing.keys() - self._seen or self.others.keys() - self._tally.furthest.keys())

    def report(self, cluster: Cluster) -> Report:
        selection, others = self._selection, []
        for uid, decision in self._standing.items():
            if uid in self._seen or uid in cluster.pods:  # no verdict is withdrawn while the evictor is down
                self._tally.add(decision)
        for uid, (pod, time, how) in self.others.items():
            said = self._tally.furthest.get(uid)
            workload = said.workload if said else workload_name(cluster, pod)
            wanted = not selection.verdicts or (said and said.verdict in selection.verdicts)
            if wanted and selection.since <= time <= selection.until and selection.covers(pod.path, workload, pod.node):
                others.append((time, pod, workload, how, said))
        counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for uid, decision in self._tally.furthest.items():
            key = decision.namespace, decision.workload
            counts[key].update(self._tally.counts_of(uid))
        for _, pod, workload, _, said in others:
            counts[pod.namespace, workload].update(["evictedByOthers"] if said else ["evictedByOthers", "pods"])
        return Report(
            [
                {"namespace": namespace, "workload": workload} | {name: tally[name] for name in COUNTS}
                for (namespace, workload), tally in sorted(counts.items())
            ],
            [
                {"time": time, "pod": pod.path, "workload": workload, "node": pod.node, "how": how}
                | {"verdict": said.verdict if said else None, "reason": said.reason if said else None}
                for time, pod, workload, how, said in others
            ],
            sum(counts.values(), Counter()),
        )


async def _gather(bus: Archive, selection: Selection) -> Report:
    summary, events = _Summary(selection), 0
    with progress("Reading decisions") as tell:
        async for decision in each_decision(bus, namespace=selection.namespace):
            summary.take_decision(decision)
        async for event in pod_events(bus, selection.namespace, selection.since):
            summary.take_event(event)
            if (events := events + 1) % 1000 == 1:
                tell(f"Reading pod events, at {format_time(event.time)}")
        tell("Looking up workloads")
        known = summary.needs_cluster and await snapshots.latest(bus)
        return summary.report(await current_view(bus) if known else Cluster())


async def show(connect: Connect, selection: Selection, output: str) -> None:
    async with connect() as opened:
        bus = archive(opened)
        log, (oldest, _) = await bus.usage(), await bus.bounds()
        if oldest > 1 and log.first_time > selection.since and (why := shortfall("events", log)):
            warn(f"evictions by others are known only since {format_time(log.first_time)}. {why}")
        report, savings = await _gather(bus, selection), await read_savings(bus, selection)
    print(as_json(report, savings) if output == "json" else as_text(report, savings, wide=output == "wide"))
