"""Keeps the statuses of PodDisruptionBudgets up to date."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from unseat.model import AnyObject, Pod, PodDisruptionBudget
from unseat_sim.kubernetes.store import Store


class _Terms(NamedTuple):
    floor: int  # the healthy pods at which it allows no disruption
    unlisted: int  # healthy pods that its status counts, and that the snapshot does not hold


class Budgets:
    def __init__(self, store: Store) -> None:
        """A budget's spec is not known. Its status tells how many pods must stay healthy."""
        self._store = store
        self._terms: dict[str, _Terms] = {}
        self._due: dict[str, None] = {}
        # For budgets whose pods were scaled: the floor and the pods before that, so that rounding does not add up.
        self._first: dict[str, tuple[int, int]] = {}
        self._covered: dict[str, int] = {}
        store.parts.append(self._observe)
        for budget in store.cluster.budgets.values():
            healthy = self._healthy(budget)
            unlisted = max(0, budget.healthy - healthy)
            # A status that allows less than its own figures would, or that was never filled in, is believed.
            floor = max(budget.desired_healthy, healthy + unlisted - budget.allowed)
            self._terms[budget.key] = _Terms(floor, unlisted)

    def add(self, budget: PodDisruptionBudget) -> None:
        self._terms[budget.key] = _Terms(budget.desired_healthy, 0)
        self._update(budget)

    def resize(self, budget: PodDisruptionBudget, change: int) -> None:
        """It now covers `change` more pods. It protects the share that it first did, and lets one go if it did then."""
        if budget.key not in self._first:
            covered = self._store.cluster.select(budget.namespace, budget.selector)
            self._covered[budget.key] = sum(pod.active and not pod.released for pod in covered) - change
            self._first[budget.key] = self._terms[budget.key].floor, max(1, self._covered[budget.key])
        self._covered[budget.key] += change
        (floor, before), after = self._first[budget.key], self._covered[budget.key]
        floor = max(0, min(math.ceil(floor * after / before), after - (floor < before)))
        self._terms[budget.key] = self._terms[budget.key]._replace(floor=floor)
        self._update(replace(budget, desired_healthy=floor))

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        if not self._terms:
            return
        for pod in (old, new):
            if isinstance(pod, Pod) and pod.serving:
                covering = self._store.cluster.budgets_of(pod)
                self._due.update((each.key, None) for each in covering if each.key in self._terms)

    def reconcile(self) -> None:
        due, self._due = self._due, {}
        for key in due:
            if budget := self._store.cluster.budgets.get(key):
                self._update(budget)

    def _healthy(self, budget: PodDisruptionBudget) -> int:
        return sum(pod.serving for pod in self._store.cluster.select(budget.namespace, budget.selector))

    def _update(self, budget: PodDisruptionBudget) -> None:
        floor, unlisted = self._terms[budget.key]
        healthy = self._healthy(budget) + unlisted
        fresh = replace(budget, healthy=healthy, allowed=max(0, healthy - floor), disrupted=())
        if self._store.cluster.budgets.get(budget.key) != fresh:
            self._store.put(fresh)
