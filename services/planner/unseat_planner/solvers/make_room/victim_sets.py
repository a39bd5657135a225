"""The fewest pods that have to leave a node for another to fit there."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from unseat.model import Node, Pod
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import Amounts, covers, plus, requests_of, share_of


class Newcomer:
    """A pod that is to be placed on one of its `allowed_nodes`. Sums of room spare it most runs of the filters."""

    def __init__(self, layout: Layout, pod: Pod, meets: Callable[[Layout], Layout] = lambda layout: layout) -> None:
        """`meets` takes out of the layout the pods that will have gone before this one arrives."""
        self._layout, self._pod, self._meets = layout, pod, meets
        self.wanted, self.needs_only_room = requests_of(pod), Filters(layout, pod).needs_only_room
        self.checks = 0  # how often the filters were set up anew

    @cached_property
    def _filters(self) -> Filters:
        return Filters(self._meets(self._layout), self._pod)

    def fits(self, node: Node, free: Amounts, victims: Collection[Pod] = ()) -> bool:
        """Whether the pod fits on the node, which has `free` left, once the victims have gone too."""
        if not covers(plus(free, victims) if victims else free, self.wanted):
            return False
        if self.needs_only_room:
            return True
        filters = self._filters
        if victims:
            self.checks += 1
            filters = Filters(filters.layout.without(pod.uid for pod in victims), self._pod)
        return not filters.refusal(node)

    def fewest_victims(
        self, node: Node, free: Amounts, candidates: Sequence[Pod], reluctance: Callable[[Pod], tuple[Any, ...]]
    ) -> list[Pod] | None:
        """Few and small candidates whose leaving makes the pod fit, the largest first. None if all are too few.

        It removes them all, and puts back those that it is most reluctant to move, and among equals the smallest, while
        the pod still fits. Then each victim gives way to the smallest pod that does as well. Ties go to earlier pods.
        """
        if not self.fits(node, free, candidates):
            return None
        room = plus(free, candidates)
        if not any(covers(plus(room, [pod], -1), self.wanted) for pod in candidates):
            return _largest_first(candidates, node)  # as for a pod that needs a whole node
        lacking = {name for name, amount in self.wanted.items() if amount > free.get(name, 0)}
        ranks = {pod.uid: reluctance(pod) for pod in candidates}
        sizes = {
            pod.uid: share_of({name: n for name, n in requests_of(pod).items() if name in lacking}, node)
            for pod in candidates
        }
        victims = {pod.uid: pod for pod in candidates}

        def exchange(stays: Pod, *goes: Pod) -> bool:
            nonlocal room, victims
            if not covers(left := plus(plus(room, goes), [stays], -1), self.wanted):
                return False
            others = {pod.uid: pod for pod in (*victims.values(), *goes) if pod is not stays}
            if not (self.needs_only_room or self.fits(node, free, others.values())):
                return False
            room, victims = left, others
            return True

        for pod in sorted(candidates, key=lambda pod: (ranks[pod.uid], -sizes[pod.uid]))[::-1]:
            exchange(pod)
        smallest_first = sorted(candidates, key=lambda pod: sizes[pod.uid])
        for victim in list(victims.values()):
            for pod in smallest_first:
                is_better = sizes[pod.uid] < sizes[victim.uid] and ranks[pod.uid] <= ranks[victim.uid]
                if is_better and pod.uid not in victims and exchange(victim, pod):
                    break
        for victim in list(victims.values()):
            exchange(victim)
        return _largest_first(victims.values(), node)


def _largest_first(pods: Iterable[Pod], node: Node) -> list[Pod]:
    return sorted(pods, key=lambda pod: (-share_of(requests_of(pod), node), pod.path))
