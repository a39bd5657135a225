"""Scale-in hints on a large cluster whose pods keep being replaced.

It drives the planner's and the evictor's core in memory and in virtual time, with no servers. The next nodes are given,
a random half of all, so the planner's work of choosing them is left out.
"""

import gc
import random
import statistics
import time
from itertools import chain, islice

from benchmarks.core import _replacements
from benchmarks.population import PROBES, SETTINGS, TAINT
from benchmarks.report import figure, heading
from tests.support import build
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat.model import Pod, Taint
from unseat.protocol.messages import NEXT_NODES, Cause, Plan
from unseat_evictor.core.hint_queue import UPKEEP_BURST
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import WriteHint
from unseat_evictor.state.records import Records
from unseat_sim.driver import Driver
from unseat_sim.kubernetes.store import Store

_CHANGES_PER_SECOND = 50
_MEASURED_SECONDS = 300
_WARM_UP_SECONDS = UPKEEP_BURST // 4  # after which no burst hides the lasting rate


class _Api(Store):
    """Nothing replaces an evicted pod."""

    evicted_at = 0.0

    def evict(self, uid):
        self.evicted_at = time.thread_time()
        self.put(self.cluster.pods[uid], removed=True)


class _Subject(Driver):
    def __init__(self, objects, hints):
        settings = SETTINGS | {"scaleInHints": hints}
        policy = build.policy({build.TAINTS: {}, build.CONSOLIDATE: {}}, settings)
        taints_only = build.policy({build.TAINTS: {}}, settings)
        taints_only.hash = policy.hash
        super().__init__(_Api(Cluster(objects), time.time(), seed=0), EvictorConfig(taints_only, 300))
        self.config = EvictorConfig(policy, 300)
        self.start_evictor(Records())
        self.writes, self.steps, step = 0, [], self.core.step_hints

        def timed_step(now):
            began = time.thread_time()
            todo = step(now)
            self.steps.append(time.thread_time() - began)
            return todo

        self.core.step_hints = timed_step
        pods = [each for each in objects if isinstance(each, Pod) and each.namespace != "probes"]
        random.Random(0).shuffle(pods)
        self._changes = _replacements(pods)
        self.react()

    def carry_out(self, effect):
        self.writes += isinstance(effect, WriteHint)
        super().carry_out(effect)

    def order(self, names):
        """Returns the virtual seconds until all hints are in place."""
        self.writes, self.steps, began = 0, [], self.kubernetes.now
        self.publish(Plan(Cause("main", build.CONSOLIDATE, NEXT_NODES), (), planner="planner", next_nodes=tuple(names)))
        self.react()
        while self.core.hints_deadline < float("inf"):
            self.kubernetes.now += 1
            self.react()
        return self.kubernetes.now - began

    def churn(self, seconds):
        for _ in range(seconds):
            self.kubernetes.now += 1
            for pod, removed in islice(self._changes, _CHANGES_PER_SECOND):
                self.kubernetes.put(pod, removed)
            self.react()

    def reaction(self, name):
        """The CPU milliseconds from a taint to the eviction, at a moment when hints are due as well."""
        api = self.kubernetes
        api.now += 1
        began = time.thread_time()
        api.change(api.cluster.nodes[name], taints=(Taint(**TAINT),))
        self.react()
        if api.evicted_at < began:
            raise RuntimeError(f"the taint on {name} led to no eviction")
        self.churn(1)
        return (api.evicted_at - began) * 1000


def _steps(subject):
    ordered = sorted(subject.steps)
    median, high = (f"{ordered[int(share * len(ordered))] * 1000:.2f}" for share in (0.5, 0.99))
    figure("  a step, ms: median, 99th percentile, longest", median, high, f"{ordered[-1] * 1000:.2f}")


def _new_order(subject, what, names):
    seconds = subject.order(names)
    figure(
        f"{what}: writes, seconds, CPU seconds", f"{subject.writes:,}", f"{seconds:.0f}", f"{sum(subject.steps):.2f}"
    )
    _steps(subject)


def main(population):
    heading(f"Scale-in hints, in memory and with the next nodes given: {population}")
    objects = list(chain.from_iterable(map(KINDS[kind].decode, population.lines(kind)) for kind in population.kinds))
    hinted, plain = _Subject(objects, hints=True), _Subject(objects, hints=False)
    gc.freeze()
    gc.disable()  # its pauses would fall on either subject by chance
    names = random.Random(0).sample(sorted(hinted.kubernetes.cluster.nodes), population.nodes // 2 + 10)
    _new_order(hinted, "the first order", names[:-10])
    _new_order(hinted, "ten nodes leave, ten join", names[10:])

    hinted.churn(_WARM_UP_SECONDS)
    hinted.writes, hinted.steps, waiting = 0, [], hinted.core.status().hints.waiting
    hinted.churn(_MEASURED_SECONDS)
    figure(
        f"writes a second, under {_CHANGES_PER_SECOND} pod changes a second", f"{hinted.writes / _MEASURED_SECONDS:.1f}"
    )
    figure("  writes that wait, before and after", waiting, hinted.core.status().hints.waiting)
    figure("  share of a core", f"{sum(hinted.steps) / _MEASURED_SECONDS:.2%}")
    _steps(hinted)
    # A taint finds a step running in proportion to its length, and then waits for half of it.
    wait = 1000 * sum(each**2 / 2 for each in hinted.steps) / _MEASURED_SECONDS

    plain.churn(_WARM_UP_SECONDS + _MEASURED_SECONDS)
    trials = [[each.reaction(f"worker-{number}") for each in (plain, hinted)] for number in range(PROBES)]
    without, with_hints = map(statistics.median, zip(*trials, strict=True))
    figure("", "without hints", "with hints")
    figure("from a taint to the eviction, median CPU ms", f"{without:.2f}", f"{with_hints:.2f}")
    figure("  plus the mean wait for a step to end, ms", "", f"{wait:.3f}")
