"""What the model's parts share: the objects, the clock, and what is assumed about the cluster."""

import math
from bisect import insort
from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Pod
from unseat.policy.settings import Scoring

T = TypeVar("T", bound=AnyObject)
Listener = Callable[[AnyObject | None, AnyObject | None], None]


class Store:
    """Stands for the API server. Every change goes through `put`."""

    start_seconds: float = 2  # from a pod's binding until it is ready
    stop_seconds: float = 1  # from its deletion until it has gone, if its grace period is that long
    grace_seconds: int | None = None  # overrides the pods' own grace periods
    scoring: Scoring = "LeastAllocated"

    def __init__(self, cluster: Cluster, now: float, seed: int) -> None:
        self.cluster, self.now, self.random = cluster, now, Random(seed)
        self.admit: Callable[[Pod], Pod] = lambda pod: pod  # a mutating webhook for new pods
        self.parts: list[Listener] = []  # the model's own, which must not change anything while they are told
        self.listeners: list[Listener] = []  # called after each change; the new object is None for a removal
        self._timers: list[tuple[float, Callable[[], None]]] = []  # by time, and then in the order of their setting

    def put(self, item: T, removed: bool = False) -> T:
        old = self.cluster.apply(item, removed)
        for listener in (*self.parts, *self.listeners):
            listener(old, None if removed else item)
        return item

    def change(self, item: T, **fields: Any) -> T:
        return self.put(replace(item, **fields))

    def after(self, seconds: float, act: Callable[[], None]) -> None:
        insort(self._timers, (self.now + seconds, act), key=lambda timer: timer[0])

    @property
    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def run_timers(self) -> None:
        while self.next_timer <= self.now:
            self._timers.pop(0)[1]()
