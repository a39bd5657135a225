"""`unseat audit --summary`: distinct pods by workload, beside those that somebody else evicted."""

import json
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace

from unseat.bus import Bus, Connect
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.messages import Decision, Event
from unseat.model import Pod
from unseat.runtime import snapshots
from unseat.units import format_time
from unseat_cli.output.terminal import count, progress, table
from unseat_cli.readers.history import Selection, current_view, each_decision, pod_events

_STANDINGS = ("evicted", "wouldEvict", "waited", "spared")  # a pod counts under the first that it reached
_COUNTS = {
    "pods": "PODS",
    "evicted": "EVICTED",
    "wouldEvict": "WOULD EVICT",
    "waited": "WAITED",
    "spared": "SPARED",
    "moved": "MOVED",
    "futile": "FUTILE",
    "evictedByOthers": "BY OTHERS",
}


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


def _standing(decision: Decision) -> str | None:
    if decision.verdict == "evict":
        return "wouldEvict" if decision.dry_run else "evicted"
    return {"wait": "waited", "spare": "spared"}.get(decision.verdict)


def _rank(decision: Decision) -> int:
    standing = _standing(decision)
    return _STANDINGS.index(standing) if standing else len(_STANDINGS)


class _Summary:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.furthest: dict[str, Decision] = {}
        self._outcomes: dict[str, str] = {}
        self._standing: dict[str, Decision] = {}  # verdicts from before the span, which held when it began
        self._ours: set[str] = set()
        self._seen: set[str] = set()
        self.others: dict[str, Disruption] = {}

    def take_decision(self, decision: Decision) -> None:
        uid, selection = decision.uid, self._selection
        if _standing(decision) == "evicted":
            self._ours.add(uid)
        if decision.time < selection.since:
            self._standing.pop(uid, None)
            if _standing(decision) not in (None, "evicted") and selection.matches(
                replace(decision, time=selection.since)
            ):
                self._standing[uid] = decision
        elif selection.matches(decision):
            self.furthest[uid] = min(decision, self.furthest.get(uid, decision), key=_rank)
            if decision.verdict in ("moved", "futile") and self._outcomes.get(uid) != "futile":
                self._outcomes[uid] = decision.verdict

    def take_event(self, event: Event) -> None:
        """After all decisions."""
        if event.object.uid in self._standing:
            self._seen.add(event.object.uid)
        if (gone := disruption(event)) and gone.pod.uid not in self._ours:
            self.others.setdefault(gone.pod.uid, gone)

    @property
    def needs_cluster(self) -> bool:
        return bool(self._standing.keys() - self._seen or self.others.keys() - self.furthest.keys())

    def report(self, cluster: Cluster) -> dict[str, list[dict[str, Any]]]:
        selection, others = self._selection, []
        for uid, decision in self._standing.items():
            if uid in self._seen or uid in cluster.pods:  # no verdict is withdrawn while the evictor is down
                self.furthest[uid] = min(decision, self.furthest.get(uid, decision), key=_rank)
        for uid, (pod, time, how) in self.others.items():
            said = self.furthest.get(uid)
            workload = said.workload if said else workload_name(cluster, pod)
            wanted = not selection.verdicts or (said and said.verdict in selection.verdicts)
            if wanted and selection.since <= time <= selection.until and selection.covers(pod.path, workload, pod.node):
                others.append((time, pod, workload, how, said))
        counts: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        for uid, decision in self.furthest.items():
            key = decision.pod.partition("/")[0], decision.workload
            counts[key].update(("pods", _standing(decision), self._outcomes.get(uid)))
        for _, pod, workload, _, said in others:
            counts[pod.namespace, workload].update(("evictedByOthers", None if said else "pods"))
        return {
            "workloads": [
                {"namespace": namespace, "workload": workload} | {name: tally[name] for name in _COUNTS}
                for (namespace, workload), tally in sorted(counts.items())
            ],
            "evictedByOthers": [
                {"time": time, "pod": pod.path, "workload": workload, "node": pod.node, "how": how}
                | {"verdict": said.verdict if said else None, "reason": said.reason if said else None}
                for time, pod, workload, how, said in others
            ],
        }


async def _gather(bus: Bus, selection: Selection) -> dict[str, list[dict[str, Any]]]:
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
    async with connect() as bus:
        report = await _gather(bus, selection)
    workloads, others = report["workloads"], report["evictedByOthers"]
    if output == "json":
        print(json.dumps(report))
    elif not workloads:
        print("No decisions match, and nobody else evicted a pod that matches.")
    else:
        print(table([("NAMESPACE", "WORKLOAD", *_COUNTS.values()), *(list(each.values()) for each in workloads)]))
        agreed = sum(each["verdict"] == "evict" for each in others)
        print(f"\nOthers evicted {count(len(others), 'pod')}", end="")
        print(f", of which unseat would have evicted {agreed}:\n\n{_others(others)}" if others else ".")


def _others(others: list[dict[str, Any]]) -> str:
    def row(each: dict[str, Any]) -> list[str]:
        said = f"{each['verdict']} ({each['reason']})" if each["verdict"] else "no objection"
        return [format_time(each["time"]), each["pod"], each["workload"], each["node"], each["how"], said]

    return table([("TIME", "POD", "WORKLOAD", "NODE", "HOW", "UNSEAT SAID"), *map(row, others)])
