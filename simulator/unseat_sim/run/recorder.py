"""Follows the model's changes, and writes down the moves and the outages."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from unseat.cluster.workloads import WHOLE, PeerFinder, Peers, is_placeholder, workload_name
from unseat.model import AnyObject, Pod, Sample
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Reason
from unseat.rules.cordons import belongs_to_node
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.openings import next_opening
from unseat_sim.run.outcome import Outage, PodMove
from unseat_sim.run.surge_gain import would_surge

Workload = tuple[str, str]  # its namespace, and its kind and name
Part = tuple[Workload, Peers]  # what can have an outage: usually a whole workload


class Recorder:
    def __init__(self, kubernetes: Kubernetes, policy: Policy) -> None:
        self._kubernetes, self._policy, self._began = kubernetes, policy, kubernetes.now
        self._moves: list[PodMove] = []
        self.evictions = self.surges_undone = 0
        self.waited_for_window = False
        self.last_change = self.last_pod_change = kubernetes.now
        self.standing: dict[tuple[str, str, str], Decision] = {}  # why pods stay, by UID, profile and strategy
        self._stayed_in_window: set[tuple[str, str, str]] = set()  # so the next window would change nothing for them
        self._by_victim: dict[str, int] = {}  # places in `_moves`, by the UID of the pod that left
        self._by_replacement: dict[str, int] = {}
        self._not_evicted: set[int] = set()  # the places of surges that are open or were undone
        self._would_surge: set[str] = set()  # the UIDs of evicted pods
        self._last_departure: dict[str, int] = {}  # by node
        self._peers = self._peers_at_start()
        serving = (pod for pod in kubernetes.cluster.pods.values() if pod.serving)
        self._ready = Counter(part for pod in serving for part in self._parts(pod))
        self._down_since: dict[Part, float] = {}
        self._outages: dict[Part, Outage] = {}
        kubernetes.listeners.append(self._observe)
        kubernetes.on_evict.append(self._evicted)
        kubernetes.on_release.append(self._released)
        kubernetes.on_preempt.append(lambda pod: self._depart(pod, "preempted"))
        kubernetes.controllers.on_replace.append(self._replaced)

    @property
    def elapsed(self) -> float:
        return round(self._kubernetes.now - self._began, 3)

    @property
    def moves(self) -> list[PodMove]:
        return [move for place, move in enumerate(self._moves) if place not in self._not_evicted]

    def _workload(self, pod: Pod) -> Workload:
        return pod.namespace, workload_name(self._kubernetes.cluster, pod)

    def _peers_at_start(self) -> dict[Workload, set[Peers]]:
        """For the workloads whose pods cannot all stand in for each other."""
        cluster, found = self._kubernetes.cluster, defaultdict(set)
        finder = PeerFinder(cluster)
        for pod in cluster.pods.values():
            if pod.active and (peers := finder.of(pod)) is not WHOLE:
                found[self._workload(pod)].add(peers if peers.narrowed else WHOLE)
        return dict(found)

    def _parts(self, pod: Pod) -> list[Part]:
        """Those that the pod keeps up while it is ready."""
        workload = self._workload(pod)
        return [(workload, peers) for peers in self._peers.get(workload, (WHOLE,)) if peers.include(pod)]

    def _evicted(self, pod: Pod) -> None:
        self.evictions += 1
        if pod.released and pod.uid in self._by_victim:
            self._not_evicted.discard(self._by_victim[pod.uid])
            return
        self._depart(pod, "evicted")
        model = self._kubernetes
        is_last = any(self._ready[part] == 1 for part in self._parts(pod))
        if is_last and would_surge(self._policy, model.cluster, pod, model.now):
            self._would_surge.add(pod.uid)

    def _released(self, pod: Pod) -> None:
        """A surge takes its place among the moves now, since its replacement takes room from now on."""
        self._not_evicted.add(len(self._moves))
        self._depart(pod, "evicted")

    def _depart(self, pod: Pod, reason: str) -> None:
        self._by_victim[pod.uid] = self._last_departure[pod.node] = len(self._moves)
        self._moves.append(PodMove(pod.path, self._workload(pod)[1], None, pod.node, None, self.elapsed, reason))

    def _replaced(self, pod: Pod, replacement: Pod) -> None:
        if pod.uid in self._by_victim:
            self._by_replacement[replacement.uid] = self._by_victim[pod.uid]

    def take(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            key = each.uid, each.profile, each.strategy
            if each.reason == Reason.WINDOW and key in self._stayed_in_window:
                continue
            earlier = self.standing.pop(key, None)
            if each.verdict not in ("spare", "withdrawn"):
                self._stayed_in_window.discard(key)
            elif earlier and earlier.reason == Reason.WINDOW and self._windows_are_open(each):
                self._stayed_in_window.add(key)
            if each.verdict in ("wait", "spare"):
                self.standing[key] = each
                self.waited_for_window |= each.reason == Reason.WINDOW
            elif each.verdict in ("moved", "futile"):  # a move that times out frees its workload for the next
                self.last_change = self._kubernetes.now
            elif each.verdict == "evict" and each.uid in self._by_victim:
                move = self._moves[self._by_victim[each.uid]]
                move.profile, move.strategy, move.reason = each.profile, each.strategy, str(each.reason)
                move.steered, move.group, move.surged = each.steered, each.group, each.surged

    def _windows_are_open(self, decision: Decision) -> bool:
        cluster, now = self._kubernetes.cluster, decision.time
        pod, rule = cluster.pods.get(decision.uid), self._policy.rule(decision.profile, decision.strategy)
        return bool(pod and rule and next_opening(self._policy, cluster, rule, pod, now) == now)

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        pod, now = new or old, self._kubernetes.now
        if not isinstance(pod, Sample):
            self.last_change = now
        if not isinstance(pod, Pod):
            return
        if not belongs_to_node(pod) or pod.node in self._kubernetes.cluster.nodes:
            self.last_pod_change = now
        if isinstance(old, Pod) and old.released and not pod.released:
            self.surges_undone += 1
        if isinstance(old, Pod) and new and pod.node and not old.node:
            self._bound(pod, waited=old.unschedulable)
        if change := (new is not None and pod.serving) - (isinstance(old, Pod) and old.serving):
            for part in self._parts(pod):
                self._count_ready(part, pod, change)

    def _bound(self, pod: Pod, waited: bool) -> None:
        """A replacement that waited for a later move's room gets its own entry, so that none overfills a node."""
        place = self._by_replacement.pop(pod.uid, None)
        if place is not None and not (waited and self._last_departure.get(pod.node, -1) > place):
            self._moves[place].target = pod.node
        elif not belongs_to_node(pod):
            self._moves.append(
                PodMove(pod.path, self._workload(pod)[1], None, None, pod.node, self.elapsed, "scheduled")
            )

    def _count_ready(self, part: Part, pod: Pod, change: int) -> None:
        cluster, (workload, peers) = self._kubernetes.cluster, part
        self._ready[part] += change
        if self._ready[part]:
            if (since := self._down_since.pop(part, None)) is not None:
                outage = self._outages[part]
                outage.seconds = round((outage.seconds or 0) + self.elapsed - since, 3)
            return
        # Nobody misses a node's own pod once the node has gone, a workload that was scaled to zero, or a placeholder.
        left_with_node = belongs_to_node(pod) and pod.node not in cluster.nodes
        scaled_away = pod.uid not in cluster.pods
        if not (left_with_node or scaled_away or is_placeholder(cluster, pod)):
            self._down_since[part] = self.elapsed
            first = Outage(
                *workload, self.elapsed, 0, surge_would_avoid=True, part=peers.qualifier or None, node=pod.node
            )
            outage = self._outages.setdefault(part, first)
            outage.surge_would_avoid &= pod.uid in self._would_surge

    def outages(self) -> list[Outage]:
        """The longest first."""
        found = (
            replace(each, seconds=None) if key in self._down_since else each for key, each in self._outages.items()
        )
        return sorted(
            found, key=lambda each: (each.seconds is not None, -(each.seconds or 0), each.namespace, each.subject)
        )
