"""Says what each blocker costs, by packing the cluster once as it is, and once with that blocker lifted."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from unseat.rules.prices import price_of
from unseat_cli.commands.advise.packing import make
from unseat_cli.commands.advise.pins import Pin, find_pins
from unseat_cli.commands.advise.report import Blocker, Together
from unseat_cli.commands.advise.restrictions import Restriction, find_restrictions
from unseat_cli.commands.advise.trials import Trials
from unseat_cli.commands.explain.model import Model

_MOST_TOGETHER = 3  # more blockers than these are unlikely to be lifted all at once


class _Trial(NamedTuple):
    nodes: Collection[str]  # those that it may free
    run: Callable[[], None]


class Blockers:
    """What keeps the nodes in use. With `namespace`, only what is that namespace's."""

    def __init__(self, trials: Trials, namespace: str | None) -> None:
        self._trials, self._namespace, model = trials, namespace, trials.model
        self._prices = {n: price_of(model.cluster, model.policy, e).per_hour for n, e in model.cluster.nodes.items()}
        pins = [pin for pin in find_pins(model) if pin.nodes & trials.nodes]
        self._pins_on: defaultdict[str, list[Pin]] = defaultdict(list)
        for pin in pins:
            pin.nodes &= trials.nodes
            for name in sorted(pin.nodes):
                self._pins_on[name].append(pin)
        self._of_pins = {pin: self._of_pin(pin) for pin in pins if self._is_asked_for(pin.workloads)}
        restrictions = find_restrictions(trials, self._pins_on)
        self._restrictions = [each for each in restrictions if each.nodes and self._is_asked_for([each.owner])]
        self._of_restrictions = {each.change: self._of_restriction(each) for each in self._restrictions}

    def try_remedies(self, tell: Callable[[str], None]) -> None:
        """The most promising first. A setting may promise any node, so pins and restrictions take turns."""
        promise = self._promise()

        def order(trial: _Trial) -> tuple[float, float]:
            return -math.fsum(promise[name] for name in trial.nodes), -self._cost(trial.nodes)

        of_restrictions = (_Trial(each.nodes, partial(self._try_restriction, each)) for each in self._restrictions)
        turns = zip_longest(sorted(self._trials_of_pins(), key=order), sorted(of_restrictions, key=order))
        trials = [trial for turn in turns for trial in sorted(filter(None, turn), key=order)]
        for number, trial in enumerate(trials, 1):
            if self._trials.are_used_up:
                break
            tell(f"Trying remedy {number} of at most {len(trials)}")
            trial.run()

    def tried(self) -> list[Blocker]:
        """The dearest first. A restriction is no blocker if it saves nothing, or no more than a part of it."""
        found = [each for each in self._of_pins.values() if each.savings_per_hour is not None]
        saved = {change: blocker.savings_per_hour or 0 for change, blocker in self._of_restrictions.items()}
        for each in self._restrictions:
            if saved[each.change] > max((saved[part] for part in each.parts), default=0):
                found.append(self._of_restrictions[each.change])

        def order(each: Blocker) -> tuple[float, ...]:
            together = each.together.savings_per_hour if each.together else 0
            return -(each.savings_per_hour or 0), -together, -each.nodes_cost_per_hour

        return sorted(found, key=order)

    def untried(self) -> list[Blocker]:
        found = (*self._of_pins.values(), *self._of_restrictions.values())
        return sorted((each for each in found if each.savings_per_hour is None), key=lambda e: -e.nodes_cost_per_hour)

    def _is_asked_for(self, workloads: Iterable[tuple[str, str]]) -> bool:
        return self._namespace is None or any(namespace == self._namespace for namespace, _ in workloads)

    def _of_pin(self, pin: Pin) -> Blocker:
        """If something else keeps each of its nodes too, it takes no trial to tell that it alone saves nothing."""
        namespaces, workloads = ({each[part] for each in pin.workloads} for part in (0, 1))
        namespace = namespaces.pop() if len(namespaces) == 1 else self._namespace or ""
        workload = workloads.pop() if len(pin.workloads) == 1 else ""
        shared = sum(len(self._pins_on[name]) > 1 for name in pin.nodes)
        savings = 0 if shared == len(pin.nodes) else None
        nodes = sorted(pin.nodes)
        group = f"a group of {len(pin.workloads):,} workloads{f' in {namespace}' if namespace else ''}"
        subject = f"{namespace}/{workload}".lstrip("/") if workload else group
        cost = self._cost(nodes)
        return Blocker(pin.reason, namespace, workload, nodes, savings, pin.remedy, cost, shared, subject=subject)

    def _of_restriction(self, restriction: Restriction) -> Blocker:
        nodes, remedy = sorted(restriction.nodes), restriction.change.text
        return Blocker(
            restriction.reason, *restriction.owner, nodes, None, remedy, self._cost(nodes), subject=restriction.subject
        )

    def _trials_of_pins(self) -> list[_Trial]:
        """One for each set of pins that is all that keeps some node."""
        kept_by: defaultdict[tuple[Pin, ...], list[str]] = defaultdict(list)
        for name, pins in self._pins_on.items():
            is_feasible = len(pins) <= _MOST_TOGETHER and all(pin.is_liftable for pin in pins)
            if is_feasible and any(pin in self._of_pins for pin in pins):
                kept_by[tuple(pins)].append(name)
        return [_Trial(nodes, partial(self._try_pins, pins, nodes)) for pins, nodes in kept_by.items()]

    def _try_pins(self, pins: tuple[Pin, ...], nodes: list[str]) -> None:
        def lift(model: Model) -> None:
            for pin in pins:
                pin.lift(model)

        savings, _ = self._saved(lift, nodes)
        for pin in filter(self._of_pins.__contains__, pins):
            blocker = self._of_pins[pin]
            if len(pins) == 1:
                blocker.savings_per_hour = savings
            elif savings > (blocker.together.savings_per_hour if blocker.together else 0):
                blocker.together = Together([each.remedy for each in pins if each is not pin], savings)

    def _try_restriction(self, restriction: Restriction) -> None:
        blocker = self._of_restrictions[restriction.change]
        blocker.savings_per_hour, blocker.nodes = self._saved(partial(make, restriction.change), restriction.nodes)
        blocker.nodes_cost_per_hour = self._cost(blocker.nodes)

    def _saved(self, change: Callable[[Model], None], nodes: Collection[str]) -> tuple[float, list[str]]:
        """The saving, and those of the nodes that go. Where plans save more than those cost, that is luck."""
        after = self._trials.nodes_after(change)
        freed, saved = sorted(set(nodes) - after), round(self._cost(self._trials.nodes) - self._cost(after), 6)
        if not (freed and self._trials.simulates):
            saved = min(saved, self._cost(freed))
        return max(0, saved), freed

    def _promise(self) -> dict[str, float]:
        """For each node that stays, its price less that of its pods' room on the cheapest node that goes."""
        cluster, kept = self._trials.packed.cluster, self._trials.nodes
        sizes = {
            (self._prices[name], node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0))
            for name, node in self._trials.model.cluster.nodes.items()
            if name not in kept
        }

        def elsewhere(name: str) -> float:
            cpu, memory = (cluster.usage(name).requests.get(each, 0) for each in ("cpu", "memory"))
            shares = (price * max(cpu / cores, memory / size) for price, cores, size in sizes if cores and size)
            return min(shares, default=0)

        return {name: max(0, self._prices[name] - elsewhere(name)) for name in kept}

    def _cost(self, nodes: Iterable[str]) -> float:
        return round(math.fsum(map(self._prices.__getitem__, nodes)), 6)
