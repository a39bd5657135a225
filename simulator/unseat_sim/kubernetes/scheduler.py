"""Binds pods to nodes that are drawn from the forecast."""

from collections.abc import Callable, Hashable
from itertools import groupby

from unseat.model import AnyObject, Condition, Demand, Pod, PodDisruptionBudget, Sample
from unseat.scheduling.filters import Filters, lacking_resource
from unseat.scheduling.forecast import Forecast, forecast
from unseat.scheduling.layout import Layout
from unseat_sim.kubernetes.kubelet import Kubelet
from unseat_sim.kubernetes.store import Store


def _priority(pod: Pod) -> int:
    return pod.template.priority or 0


def _kind(pod: Pod) -> Hashable:
    """Where one pod of a kind finds no node, neither do the others."""
    return pod.owner_uid, pod.template, pod.claims, pod.uid if pod.nominated else ""


class Scheduler:
    def __init__(self, store: Store, kubelet: Kubelet, pinned: dict[str, str], preempt: Callable[[Pod], None]) -> None:
        self._store, self._kubelet, self._pinned, self._preempt = store, kubelet, pinned, preempt
        self._queue: set[str] = set()
        self._refused: dict[Hashable, set[str]] = {}  # tried again only after a change that could help their kind
        self._placeholders: set[str] = set()  # bound pods of negative priority
        # What has changed since the last attempts.
        self._freed: set[str] = set()
        self._pods_moved = self._nodes_changed = False
        # Nodes that seem to fit a pod which the real scheduler refused, for a reason that the model does not know.
        self.ruled_out: dict[Hashable, frozenset[str]] = {}
        store.parts.append(self._observe)
        for pod in store.cluster.pods.values():
            self._observe(None, pod)
            if pod.unschedulable and not pod.nominated and _kind(pod) not in self.ruled_out:
                classes = forecast(Layout(store.cluster), pod, store.scoring).classes
                self.ruled_out[_kind(pod)] = frozenset(name for each in classes for name in each.names)

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        pod = new or old
        if not isinstance(pod, Pod):
            self._nodes_changed |= not isinstance(pod, PodDisruptionBudget | Sample)
        elif not pod.node:
            self._queue.add(pod.uid)
        elif not (isinstance(old, Pod) and new and pod.stands_like(old) and pod.labels == old.labels):
            self._pods_moved = True
            if isinstance(old, Pod) and old.node:
                self._freed.add(old.node)
                self._nodes_changed |= bool(old.template.terms)  # it may have repelled pods from a whole zone
            if _priority(pod) < 0:
                (self._placeholders.add if new and pod.active else self._placeholders.discard)(pod.uid)

    def reconcile(self) -> None:
        pods = self._store.cluster.pods
        if not (self._queue or self._pods_moved or self._nodes_changed):
            return
        freed, for_freed_room = self._requeue()
        waiting = (pod for uid in self._queue if (pod := pods.get(uid)) and pod.active and not (pod.node or pod.gated))
        refused: set[Hashable] = set()
        for pod in sorted(waiting, key=lambda pod: (-_priority(pod), pod.created, pod.uid)):
            came_too_late = pod.uid in for_freed_room and not self._fits_any(pod.template.demand, freed)
            if _kind(pod) in refused or came_too_late or not self._place(pod):
                pod = pods[pod.uid]
                refused.add(_kind(pod))
                self._refused.setdefault(_kind(pod), set()).add(pod.uid)
                if not pod.unschedulable:
                    condition = Condition("PodScheduled", "False", "Unschedulable", self._store.now)
                    self._store.change(pod, conditions=(condition,))
            self._queue.discard(pod.uid)
        # What is left was created meanwhile, in place of a preempted pod.
        self._queue = {
            uid for uid in self._queue if (new := pods.get(uid)) and not (new.node or new.gated) and new.active
        }

    def _requeue(self) -> tuple[set[str], set[str]]:
        """Queues the refused pods that may fit now. Returns the freed nodes, and the pods with no other chance."""
        pods, freed, for_freed_room = self._store.cluster.pods, self._freed, set[str]()
        fits: dict[Demand, bool] = {}
        for kind, uids in list(self._refused.items()) if self._pods_moved or self._nodes_changed else ():
            example = next(filter(None, map(pods.get, uids)), None)
            if example is None or self._may_fit_anywhere(example):
                self._queue |= self._refused.pop(kind)
            elif freed:
                if (demand := example.template.demand) not in fits:
                    fits[demand] = self._fits_any(demand, freed)
                if fits[demand]:
                    for_freed_room |= self._refused.pop(kind) - self._queue
        self._queue |= for_freed_room
        self._freed, self._pods_moved, self._nodes_changed = set(), False, False
        return freed, for_freed_room

    def _may_fit_anywhere(self, pod: Pod) -> bool:
        """Whether the changes may matter to it by more than the room that they have freed."""
        template = pod.template
        return bool(self._nodes_changed or template.terms or template.spread or (self._placeholders and self._freed))

    def _fits_any(self, demand: Demand, names: set[str]) -> bool:
        cluster = self._store.cluster
        nodes = (cluster.nodes[name] for name in names if name in cluster.nodes)
        return any(not lacking_resource(demand, node, cluster.usage(node.name)) for node in nodes)

    def _place(self, pod: Pod) -> bool:
        store = self._store
        node = self._pinned.get(pod.uid) or self._choose(pod)
        if node not in store.cluster.nodes:
            return False
        self._pinned.pop(pod.uid, None)
        bound = store.change(
            pod, node=node, nominated="", conditions=(Condition("PodScheduled", "True", "", store.now),)
        )
        if store.cluster.nodes[bound.node].ready:
            self._kubelet.start_later(bound)
        return True

    def _choose(self, pod: Pod) -> str | None:
        cluster = self._store.cluster
        layout = Layout(cluster)
        if ruled_out := self.ruled_out.get(_kind(pod)):
            layout = layout.holding(cluster.held | (ruled_out & cluster.nodes.keys()))
        if (nominated := cluster.nodes.get(pod.nominated)) and not Filters(layout, pod).scheduler_refusal(nominated):
            return pod.nominated
        result = forecast(layout, pod, self._store.scoring)
        if result.classes:
            return self._draw(result)
        if pod.template.preempts and not any(each.terminating for each in cluster.on_node[pod.nominated] if each.node):
            self._preempt_for(pod, layout)
        return None

    def _draw(self, result: Forecast) -> str:
        """A score by its chance, and then one of the nodes with that score by lot."""
        random = self._store.random
        likely = (each for each in result.classes if each.chance > 0)
        tiers = [list(classes) for _, classes in groupby(likely, key=lambda each: each.score)]
        if len(tiers) > 1:
            tiers = random.choices(tiers, [sum(each.chance for each in tier) for tier in tiers])
        return random.choice([name for each in tiers[0] for name in each.names])

    def _preempt_for(self, pod: Pod, layout: Layout) -> None:
        """Only pods of negative priority give way, which is how spare capacity is usually kept."""
        pods = self._store.cluster.pods
        lower = sorted(uid for uid in self._placeholders if _priority(pods[uid]) < _priority(pod))
        self._preempt_among(lower, pod, layout)

    def _preempt_among(self, lower: list[str], pod: Pod, layout: Layout) -> bool:
        """Whether that makes room. Of those on the chosen node, it spares as many as it can, in their order."""
        pods, scoring = self._store.cluster.pods, self._store.scoring
        if not lower or not (result := forecast(layout.without(lower), pod, scoring)).classes:
            return False
        node = self._draw(result)
        victims = [uid for uid in lower if pods[uid].node == node]
        for spared in list(victims):
            rest = [uid for uid in victims if uid != spared]
            if any(node in each.names for each in forecast(layout.without(rest), pod, scoring).classes):
                victims = rest
        self._store.change(pod, nominated=node)
        for uid in victims:
            self._preempt(pods[uid])
        return True
