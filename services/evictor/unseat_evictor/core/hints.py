"""Keeps the pods' scale-in hints up to date. They are read from the pods themselves, so nothing is stored."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterable

from unseat.cluster.workloads import in_rollout, owner_uids
from unseat.model import AnyObject, Namespace, Node, Pod, ReplicaSet
from unseat.protocol.status import HintStatus
from unseat.rules.scale_in import longest_rising
from unseat_evictor.checks.hints import hint_writes
from unseat_evictor.core.hint_queue import HintQueue
from unseat_evictor.state import effects
from unseat_evictor.state.context import Context

_PODS_PER_STEP = 50  # about a millisecond, for which an eviction may have to wait
_IN_FLIGHT = 8  # enough for the full rate while a request takes up to 80 ms
_SETTLE_SECONDS = 2  # so that a pod's going and its replacement's binding are one change
_PODS_PER_SETTLE_SECOND = 100  # a large ReplicaSet changes more often, and takes longer to order
_RETRY_SECONDS = 60


class Hints:
    """Finds the ReplicaSets that a change affects, orders their pods in short steps, and paces the writes."""

    def __init__(self, context: Context) -> None:
        self._context, self._queue = context, HintQueue()
        self.next_nodes: tuple[str, ...] | None = None  # until the planners have spoken
        self._positions: dict[str, int] = {}
        self._nodes_to_visit: deque[str] = deque()
        self._due: dict[str, float] = {}  # by owner, when to order its pods again
        self._due_heap: list[tuple[float, str]] = []
        self._at_full_rate: set[str] = set()  # those of them that are due for more than their pods' coming and going
        self._in_flight: dict[str, str] = {}  # by a pod's UID, its owner's
        self._unconfirmed: dict[str, int] = {}  # costs that were sent, and that the watch has yet to show
        self._may_write, self._halted_until = False, -math.inf
        self._error, self._error_shown_until = "", -math.inf
        self._left_next_nodes: Counter[str] = Counter()  # by owner, since its pods were last ordered
        self._scaled_in_by: Counter[str] = Counter()
        self.hinted = {uid for uid, pod in context.cluster.pods.items() if pod.hint and self._is_hinted(pod)}
        self._nodes_to_visit += context.cluster.nodes if self.hinted or context.settings.scale_in_hints else ()
        self.next_deadline = -math.inf

    def status(self) -> HintStatus | None:
        """None if the setting is off, and no hint is left."""
        context = self._context
        if not (context.settings.scale_in_hints or self.hinted):
            return None
        error = self._error if context.now < self._error_shown_until else ""
        return HintStatus(len(self.hinted), self._queue.size, context.scaled_in_pods, error)

    def _is_hinted(self, pod: Pod) -> bool:
        return pod.active and pod.hinted_by(self._context.config.cluster)

    def observe(self, old: AnyObject | None, item: AnyObject, removed: bool) -> None:
        """Takes an event. `old` is the item itself if only a pod's deletion cost has changed."""
        if isinstance(item, Pod):
            self._pod_changed(old if isinstance(old, Pod) else None, item, removed)
        elif not self._context.settings.scale_in_hints:
            return
        elif isinstance(item, ReplicaSet):
            if isinstance(old, ReplicaSet) and old.replicas > item.replicas and self._owns_pods(item.uid):
                self._scaled_in_by[item.uid] += old.replicas - item.replicas
            self._schedule(filter(self._owns_pods, [item.uid]))
        elif isinstance(item, Node):
            if not isinstance(old, Node) or (old.labels, old.annotations) != (item.labels, item.annotations):
                self._nodes_to_visit.append(item.name)
                self.next_deadline = -math.inf
        elif isinstance(item, Namespace):
            self._schedule_at_once(self._context.cluster.in_namespace(item.name))

    def _owns_pods(self, uid: str) -> bool:
        return uid in self._context.cluster.owned_by.groups

    def _pod_changed(self, old: Pod | None, pod: Pod, removed: bool) -> None:
        context, present = self._context, pod.active and not removed
        (self.hinted.add if present and self._is_hinted(pod) else self.hinted.discard)(pod.uid)
        if not (pod.uid in self.hinted or (context.settings.scale_in_hints and pod.owner_kind == "ReplicaSet")):
            self._unconfirmed.pop(pod.uid, None)
            return
        if old is pod or (old and old.deletion_cost != pod.deletion_cost) or not present:
            sent = self._unconfirmed.pop(pod.uid, None)
            if present and (sent != pod.deletion_cost or pod.has_foreign_cost(context.config.cluster)):
                self._schedule_at_once([pod])
        if (
            old
            and old.active
            and not present
            and pod.node in self._positions
            and pod.uid not in context.records.moves.rows
        ):
            self._left_next_nodes[pod.owner_uid] += 1
        if old and (old.annotations, old.released) != (pod.annotations, pod.released):
            self._schedule_at_once([pod])
        elif old is None or removed or not pod.stands_like(old) or old.labels != pod.labels:
            self._schedule({pod.owner_uid, *self._affected_by(pod)})

    def _affected_by(self, pod: Pod) -> set[str]:
        """The owners in the pod's workload, and those whose spread constraints count it."""
        cluster = self._context.cluster
        owners = set(filter(self._owns_pods, owner_uids(cluster, pod)))
        for rule in cluster.spread_rules_counting(pod):
            if rule.selector and rule.selector.requirements:
                carriers = cluster.spread_rules_over(rule.namespace, rule.selector)[rule]
                owners.update(each.owner_uid for each in carriers.values())
        return owners

    def _schedule_at_once(self, pods: Iterable[Pod]) -> None:
        """For a team's wish, or a new order. Writes that are waiting may be wrong now."""
        for pod in {pod.owner_uid: pod for pod in pods if pod.owner_kind == "ReplicaSet" or pod.hint}.values():
            owners = {pod.owner_uid, *filter(self._owns_pods, owner_uids(self._context.cluster, pod))}
            self._at_full_rate |= owners
            self._schedule(owners, delay=0)

    def _schedule(self, owners: Iterable[str], delay: float | None = None) -> None:
        context = self._context
        for uid in owners:
            settle = _SETTLE_SECONDS + len(context.cluster.owned_by[uid]) / _PODS_PER_SETTLE_SECOND
            if (due := context.now + (settle if delay is None else delay)) < self._due.get(uid, math.inf):
                self._due[uid], self.next_deadline = due, min(self.next_deadline, due)
                heapq.heappush(self._due_heap, (due, uid))

    def take_order(self, nodes: tuple[str, ...] | None) -> None:
        """Only the nodes that have joined, left or overtaken others change any ReplicaSet's order."""
        if nodes is self.next_nodes or nodes == self.next_nodes:
            return
        self.next_nodes, self.next_deadline = nodes, -math.inf
        if nodes is not None:
            before, self._positions = self._positions, {name: index for index, name in enumerate(nodes)}
            common = [name for name in nodes if name in before]
            steady = {common[index] for index in longest_rising(map(before.__getitem__, common))}
            self._nodes_to_visit += [name for name in self._positions | before if name not in steady]

    def take_result(self, result: effects.HintWritten) -> None:
        owner_uid = self._in_flight.pop(result.uid)
        self.next_deadline = -math.inf
        if result.error:
            self._error, self._error_shown_until = result.error, self._context.now + 1.5 * _RETRY_SECONDS
            self._unconfirmed.pop(result.uid, None)
            self._queue.put(owner_uid, (), upkeep=False)  # the later ones would be out of order without it
            self._at_full_rate.add(owner_uid)
            self._schedule([owner_uid], _RETRY_SECONDS)
            if result.affects_all:
                self._halted_until = self._context.now + _RETRY_SECONDS

    def allow_writes(self, allowed: bool) -> None:
        if allowed != self._may_write:
            self._may_write, self.next_deadline = allowed, -math.inf

    def step(self) -> list[effects.WriteHint]:
        """Does one short piece of work. Writes wait until all that is due has been ordered, so the first go first."""
        context, self.next_deadline = self._context, -math.inf
        if not self._may_write or (context.settings.scale_in_hints and self.next_nodes is None):
            self.next_deadline = math.inf
        elif self._nodes_to_visit:
            self._schedule_at_once(context.cluster.on_node[self._nodes_to_visit.popleft()])
        elif not self._order_due_owners():
            return self._write()
        return []

    def _order_due_owners(self) -> bool:
        """Returns whether more are due."""
        context, budget = self._context, _PODS_PER_STEP
        while self._due_heap and self._due_heap[0][0] <= context.now:
            if budget <= 0:
                return True
            due, uid = heapq.heappop(self._due_heap)
            if self._due.get(uid) == due:
                del self._due[uid]
                self._count_scale_in(uid)
                self._queue.put(uid, hint_writes(context, uid, self._positions), upkeep=uid not in self._at_full_rate)
                self._at_full_rate.discard(uid)
                budget -= len(context.cluster.owned_by[uid]) + 1
        return False

    def _count_scale_in(self, owner_uid: str) -> None:
        """A pod's deletion and its ReplicaSet's new size come in any order, so they are matched up afterwards."""
        cluster = self._context.cluster
        taken = min(self._left_next_nodes.pop(owner_uid, 0), self._scaled_in_by.pop(owner_uid, 0))
        pod = next(iter(cluster.owned_by[owner_uid]), None)
        if taken and pod and cluster.owners.get(owner_uid) and not in_rollout(cluster, pod):
            self._context.scaled_in_pods += taken

    def _write(self) -> list[effects.WriteHint]:
        context, todo = self._context, []
        while len(self._in_flight) < _IN_FLIGHT and self._next_write_at() <= context.now:
            write = self._queue.pop(context.now)
            pod = context.cluster.pods.get(write.uid)
            if pod is None or not pod.active or self._unconfirmed.get(pod.uid) == write.cost:
                continue
            # A write would fail the precondition of a surge's requests.
            if pod.uid in self._in_flight or (write.cost and pod.uid in context.records.moves.rows):
                self._schedule([pod.owner_uid])
                continue
            self._in_flight[pod.uid], self._unconfirmed[pod.uid] = pod.owner_uid, write.cost
            todo.append(effects.WriteHint(pod, write.cost))
        next_write = self._next_write_at() if len(self._in_flight) < _IN_FLIGHT else math.inf
        self.next_deadline = min(next_write, self._due_heap[0][0] if self._due_heap else math.inf)
        return todo

    def _next_write_at(self) -> float:
        return max(self._halted_until, self._queue.next_at(self._context.now))
