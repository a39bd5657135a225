"""Runs the planner and the evictor against the model, from one deadline to the next, until nothing more would move."""

import math
from collections.abc import Callable
from functools import partial
from random import Random

from msgspec import Struct

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.driver import Driver
from unseat_sim.kubernetes.autoscaler import Waits
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.replay import longest_settling
from unseat_sim.run import figures, schedule
from unseat_sim.run.bill import Bill
from unseat_sim.run.day import DayLog, end_of_day
from unseat_sim.run.excess import Gauge, Measure
from unseat_sim.run.loss import lose
from unseat_sim.run.outcome import Day, Excess, NodeLoad, Outcome
from unseat_sim.run.recorder import Recorder
from unseat_sim.run.scaling import Scaler
from unseat_sim.run.stays import obstacles
from unseat_sim.run.surge_gain import freed_by_surge
from unseat_sim.run.what_if import WhatIf, zone_of

_MARGIN_SECONDS = 60  # for searches that go on in turns, and for the next sample of usage
_SMALLEST_STEP = 0.01

_HISTORY_STEP = 1.04  # the excess is read again when the evictions have grown by this factor


class Assumptions(Struct, frozen=True, rename="camel"):
    seed: int
    start_seconds: float
    stop_seconds: float
    remove_empty_nodes: bool
    scale_down_seconds: float
    horizon_seconds: float
    karpenter_scale_down_seconds: float | None = None  # for Karpenter's nodes, if the cluster has any
    scale_up_seconds: float | None = None  # from the order of a node until it is ready; None if none is added


class Simulation:
    def __init__(
        self, cluster: Cluster, now: float, config: EvictorConfig, assumptions: Assumptions, what_if: WhatIf
    ) -> None:
        """It changes `cluster`. Kubernetes answers the what-ifs first, and what it leaves is the state "before"."""
        self._config, self._assumptions, self._began = config, assumptions, now
        self._pending_in_snapshot = {pod.uid for pod in cluster.on_node[""]}
        model = Kubernetes(cluster, now, assumptions.seed, assumptions.start_seconds, assumptions.stop_seconds)
        model.scoring = config.policy.settings.scheduler_scoring
        model.grace_seconds = config.policy.document.grace_period_seconds
        self.kubernetes, self.recorder = model, Recorder(model, config.policy)
        warm_ups = (owner.min_ready_seconds for owner in cluster.owners.values())
        self._longest_wait = max([longest_settling(config.policy), *warm_ups])
        self._gauge = Gauge(config.policy, cluster)
        self._history: list[tuple[float, dict[Measure, float]]] = []
        self._in_use: list[tuple[float, int]] = []  # how many nodes, each time that the moves came to a stop
        self._ageing: tuple[float, bool] | None = None  # with the change after which it was worked out
        self._bill = Bill(cluster, config.policy)
        self._lost_afterwards = what_if.lost_nodes(cluster) if what_if.lose_afterwards else set()
        self._lost_zones = what_if.lose_zones
        self._scaler = Scaler(model)
        self._steps = [(step, self._scaler.replicas(step.scalings)) for step in what_if.steps]
        what_if.apply(model, self._scaler)
        model.run_until(now + (what_if.steps[0].at if what_if.steps else assumptions.horizon_seconds))

    def run(
        self,
        history: bool = False,
        progress: Callable[[float, int], None] = lambda *_: None,
        other: Policy | None = None,
    ) -> Outcome:
        """`history` also reads the excess along the way. `progress` is told the seconds and evictions so far.

        The strategies of the `other` policy are only measured.
        """
        model, recorder, cluster = self.kubernetes, self.recorder, self.kubernetes.cluster
        loads, in_use = figures.loads(cluster), figures.nodes_in_use(cluster)
        self._read_excess()
        other_before = Gauge(other, cluster).read(model.now) if other else {}
        self._start_autoscaler()
        driver = Driver(model, self._config, on_demand=True)
        run_to_rest = partial(self._run_to_rest, driver, history, progress)
        day = self._run_day(run_to_rest, driver) if self._steps else None
        at_rest = run_to_rest(self._began + self._assumptions.horizon_seconds)
        self._read_excess()
        last = recorder.last_pod_change if at_rest else model.now
        seconds = round(last - self._began, 3) if recorder.moves or not at_rest else 0
        loads_after, in_use_after = figures.loads(cluster), figures.nodes_in_use(cluster)
        other_after = Gauge(other, cluster).read(model.now) if other else {}
        stays = obstacles(model, recorder.standing.values(), self._gauge, at_rest)
        outcome = Outcome(
            at_rest=at_rest,
            seconds=seconds,
            evictions=recorder.evictions,
            excess=self._excess(seconds if history else None),
            freed=figures.capacity(in_use, without=in_use_after),
            taken=figures.capacity(in_use_after, without=in_use),
            cost=self._bill.cost(),
            outages=recorder.outages(),
            pending=figures.pending(model, self._pending_in_snapshot),
            stays=stays,
            nodes=[NodeLoad(name, loads[name], loads_after.get(name, {})) for name in sorted(loads)],
            moves=recorder.moves,
            periods=schedule.periods(recorder.moves, [*self._in_use, (math.inf, len(in_use_after))]),
            surges_undone=recorder.surges_undone,
            surge_would_free=freed_by_surge(self._config.policy, cluster, stays, model.now),
            day=day,
            nodes_in_use=len(in_use_after),
            nearly_full=figures.nearly_full(NodeLoad(e, loads.get(e, {}), loads_after[e]) for e in in_use_after),
            other_excess=[Excess(*measure, amount, other_after[measure]) for measure, amount in other_before.items()],
        )
        if self._lost_afterwards:
            scaled_up = (node for name, node in cluster.nodes.items() if name not in loads)
            lost = self._lost_afterwards | {node.name for node in scaled_up if zone_of(node) in self._lost_zones}
            outcome.loss = lose(model, self._config.policy, lost, self._assumptions.horizon_seconds)
        outcome.drew_lots = model.random.getstate() != Random(self._assumptions.seed).getstate()
        return outcome

    def _start_autoscaler(self) -> None:
        assumed = self._assumptions
        self._bill.begin(assumed.remove_empty_nodes)
        if assumed.remove_empty_nodes:
            waits = Waits(assumed.scale_down_seconds, assumed.karpenter_scale_down_seconds or 0)
            self.kubernetes.remove_empty_nodes(self._config.policy, waits)
        if assumed.scale_up_seconds is not None:
            self.kubernetes.add_nodes_for_pending_pods(assumed.scale_up_seconds)

    def _run_day(self, run_to_rest: Callable[[float], bool], driver: Driver) -> Day:
        """The hours between a rest and the next step are skipped."""
        model, log = self.kubernetes, DayLog(self.kubernetes, self._config.policy, self._began)
        steps = [step for step, _ in self._steps]
        ends = [self._began + at for at in (*(step.at for step in steps), end_of_day(steps))]
        for (step, replicas), end in zip([(None, {}), *self._steps], ends, strict=True):
            if step:
                model.now = max(model.now, self._began + step.at)
                model.reconcile()
                driver.react()
                self._scaler.scale(replicas)
            at_rest = run_to_rest(end)
            log.close(step, max(end, model.now), self.recorder.evictions, at_rest)
        return log.day()

    def _run_to_rest(self, driver: Driver, history: bool, progress: Callable[[float, int], None], until: float) -> bool:
        """Returns False if `until` came first."""
        model, recorder = self.kubernetes, self.recorder
        read_at = counted_at = recorder.evictions
        while True:
            edits = -1
            while model.reconcile() or edits != model.cluster.edits:
                edits = model.cluster.edits
                driver.react()
            recorder.take(driver.decisions)
            driver.decisions.clear()
            progress(recorder.elapsed, recorder.evictions)
            if history and recorder.evictions > read_at * _HISTORY_STEP:
                read_at = recorder.evictions
                self._read_excess()
            following = max(min(driver.next_deadline, model.next_deadline), model.now + _SMALLEST_STEP)
            if recorder.evictions > counted_at and following > recorder.last_pod_change + _MARGIN_SECONDS:
                counted_at = recorder.evictions
                self._in_use.append((recorder.elapsed, len(figures.nodes_in_use(model.cluster))))
            if self._rests_until(driver, following, until):
                return True
            if following > until:
                model.now = max(model.now, until)
                return False
            model.now = following

    def _rests_until(self, driver: Driver, moment: float, until: float) -> bool:
        """Whether the cluster will by then have been still for longer than anything that is waiting can wait."""
        model, settings = self.kubernetes, self._config.policy.settings
        still = moment - self.recorder.last_change - _MARGIN_SECONDS
        if still < self._longest_wait or model.next_timer < math.inf:
            return False
        opened = schedule.last_opening(self._config.policy, self.recorder.last_change, until)
        if moment - opened - _MARGIN_SECONDS < self._longest_wait:  # another profile may have work once it may run
            return False
        pods, nodes = model.cluster.pods, model.cluster.nodes
        waits = {each.reason for each in self.recorder.standing.values() if each.uid in pods}
        known = [reason for reason in Reason if reason in waits]
        return not (
            driver.core.records.moves.rows
            or any(nodes[name].held_by == self._config.cluster for name in model.cluster.held)
            or any(reason.ends and reason.kind is not Kind.PACING for reason in known)
            or (Reason.LIMIT in waits and still < self._config.window)
            or (Kind.PACING in map(kind_of, waits) and still < 1 / settings.evictions_per_second)
            or self._grows_with_age()
        )

    def _grows_with_age(self) -> bool:
        if self._ageing is None or self._ageing[0] != self.recorder.last_change:
            self._ageing = self.recorder.last_change, self._gauge.grows_with_age(self.kubernetes.now)
        return self._ageing[1]

    def _read_excess(self) -> None:
        self._history.append((self.recorder.elapsed, self._gauge.read(self.kubernetes.now)))

    def _excess(self, history_until: float | None) -> list[Excess]:
        before, after = self._history[0][1], self._history[-1][1]
        found = [Excess(*measure, before[measure], after[measure]) for measure in before]
        if history_until is not None:
            for excess, measure in zip(found, before, strict=True):
                excess.history = [(min(at, history_until), read[measure]) for at, read in self._history]
        return found
