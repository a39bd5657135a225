"""Says what each blocker costs, by packing the cluster once as it is, and once with that blocker lifted."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from unseat.rules.prices import price_of
from unseat_cli.commands.advise.holds import Hold, find_holds
from unseat_cli.commands.advise.packing import make
from unseat_cli.commands.advise.report import Blocker, Together
from unseat_cli.commands.advise.suspects import Suspect, find_suspects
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
        holds = [hold for hold in find_holds(model) if hold.nodes & trials.nodes]
        self._holds_on: defaultdict[str, list[Hold]] = defaultdict(list)
        for hold in holds:
            hold.nodes &= trials.nodes
            for name in sorted(hold.nodes):
                self._holds_on[name].append(hold)
        self._of_holds = {hold: self._of_hold(hold) for hold in holds if self._is_asked_for(hold.holders)}
        suspects = find_suspects(trials, self._holds_on)
        self._suspects = [each for each in suspects if each.nodes and self._is_asked_for([each.holder])]
        self._of_suspects = {each.change: self._of_suspect(each) for each in self._suspects}

    def try_remedies(self, tell: Callable[[str], None]) -> None:
        """The most promising first. A setting may promise any node, so holds and suspects take turns."""
        promise = self._promise()

        def order(trial: _Trial) -> tuple[float, float]:
            return -math.fsum(promise[name] for name in trial.nodes), -self._cost(trial.nodes)

        of_suspects = (_Trial(each.nodes, partial(self._try_suspect, each)) for each in self._suspects)
        turns = zip_longest(sorted(self._trials_of_holds(), key=order), sorted(of_suspects, key=order))
        trials = [trial for turn in turns for trial in sorted(filter(None, turn), key=order)]
        for number, trial in enumerate(trials, 1):
            if self._trials.are_used_up:
                break
            tell(f"Trying remedy {number} of at most {len(trials)}")
            trial.run()

    def tried(self) -> list[Blocker]:
        """The dearest first. A suspect is no blocker if it saves nothing, or no more than a part of it."""
        found = [each for each in self._of_holds.values() if each.savings_per_hour is not None]
        saved = {change: blocker.savings_per_hour or 0 for change, blocker in self._of_suspects.items()}
        for each in self._suspects:
            if saved[each.change] > max((saved[part] for part in each.parts), default=0):
                found.append(self._of_suspects[each.change])

        def order(each: Blocker) -> tuple[float, ...]:
            together = each.together.savings_per_hour if each.together else 0
            return -(each.savings_per_hour or 0), -together, -each.nodes_cost_per_hour

        return sorted(found, key=order)

    def untried(self) -> list[Blocker]:
        found = (*self._of_holds.values(), *self._of_suspects.values())
        return sorted((each for each in found if each.savings_per_hour is None), key=lambda e: -e.nodes_cost_per_hour)

    def _is_asked_for(self, holders: Iterable[tuple[str, str]]) -> bool:
        return self._namespace is None or any(namespace == self._namespace for namespace, _ in holders)

    def _of_hold(self, hold: Hold) -> Blocker:
        """If something else keeps each of its nodes too, it takes no trial to tell that it alone saves nothing."""
        namespaces, workloads = ({each[part] for each in hold.holders} for part in (0, 1))
        namespace = namespaces.pop() if len(namespaces) == 1 else self._namespace or ""
        workload = workloads.pop() if len(hold.holders) == 1 else ""
        shared = sum(len(self._holds_on[name]) > 1 for name in hold.nodes)
        savings = 0 if shared == len(hold.nodes) else None
        nodes = sorted(hold.nodes)
        group = f"a group of {len(hold.holders):,} workloads{f' in {namespace}' if namespace else ''}"
        subject = f"{namespace}/{workload}".lstrip("/") if workload else group
        cost = self._cost(nodes)
        return Blocker(hold.reason, namespace, workload, nodes, savings, hold.remedy, cost, shared, subject=subject)

    def _of_suspect(self, suspect: Suspect) -> Blocker:
        nodes, remedy = sorted(suspect.nodes), suspect.change.text
        return Blocker(suspect.reason, *suspect.holder, nodes, None, remedy, self._cost(nodes), subject=suspect.subject)

    def _trials_of_holds(self) -> list[_Trial]:
        """One for each set of holds that is all that keeps some node."""
        kept_by: defaultdict[tuple[Hold, ...], list[str]] = defaultdict(list)
        for name, holds in self._holds_on.items():
            is_feasible = len(holds) <= _MOST_TOGETHER and all(hold.is_liftable for hold in holds)
            if is_feasible and any(hold in self._of_holds for hold in holds):
                kept_by[tuple(holds)].append(name)
        return [_Trial(nodes, partial(self._try_holds, holds, nodes)) for holds, nodes in kept_by.items()]

    def _try_holds(self, holds: tuple[Hold, ...], nodes: list[str]) -> None:
        def lift(model: Model) -> None:
            for hold in holds:
                hold.lift(model)

        savings, _ = self._saved(lift, nodes)
        for hold in filter(self._of_holds.__contains__, holds):
            blocker = self._of_holds[hold]
            if len(holds) == 1:
                blocker.savings_per_hour = savings
            elif savings > (blocker.together.savings_per_hour if blocker.together else 0):
                blocker.together = Together([each.remedy for each in holds if each is not hold], savings)

    def _try_suspect(self, suspect: Suspect) -> None:
        blocker = self._of_suspects[suspect.change]
        blocker.savings_per_hour, blocker.nodes = self._saved(partial(make, suspect.change), suspect.nodes)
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
