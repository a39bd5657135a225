"""Runs the real planner and evictor against a model of Kubernetes, in virtual time.

It stands where the services, NATS and the API server do: it passes messages along one log, and carries out the
evictor's effects. No time passes while it does so.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, Protocol

from msgspec.structs import replace

from unseat.base.wellknown import LOWEST_DELETION_COST, STEERING_LABEL
from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Hint, Pod, Release
from unseat.protocol.messages import Decision, Event, LogMessage, Move, MovesChanged, PlansWanted
from unseat.protocol.reasons import Refusal
from unseat.protocol.updates import Update, replaced_version
from unseat_evictor.core.core import Core
from unseat_evictor.state import effects
from unseat_evictor.state.admission import ExpectedPods
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import Effect, EffectResult
from unseat_evictor.state.records import Records
from unseat_evictor.state.replies import EvictionResult, interpret
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.on_demand import OnDemandEngine
from unseat_planner.engine.shard_worker import ShardWorker

_EPOCH = "simulation"


class Kubernetes(Protocol):
    """What the driver needs of the model. Planner and evictor read its `cluster` directly."""

    cluster: Cluster
    now: float
    listeners: list[Callable[[Any, Any], None]]  # called with the old and the new object after each change
    admit: Callable[[Pod], Pod]  # the mutating webhook, which each new pod passes through

    def change(self, item: Any, **fields: Any) -> object: ...

    def evict(self, uid: str) -> Refusal | None: ...

    def release(self, uid: str, mark: Release) -> None: ...

    def give_back(self, uid: str) -> None: ...


class Driver:
    """One planner and one evictor, joined by a log in memory."""

    def __init__(self, kubernetes: Kubernetes, config: EvictorConfig, on_demand: bool = False) -> None:
        """With `on_demand` it is much faster, and the reasons for waiting are up to date only once all is at rest."""
        self.kubernetes, self.config = kubernetes, config
        self.decisions: list[Decision] = []
        self.paused = False  # as by the annotation on the Lease
        self.stored: defaultdict[str, dict[str, bytes]] = defaultdict(dict)  # the evictor's records, by group
        self._sequence = self._position = 0  # of the last entry of the log, and of its last event or move
        self._planner_has_news, self._on_demand, self._reacted_at = True, on_demand, -math.inf
        self._edits = 0  # the cluster's, when `react` began
        kubernetes.cluster.installation = config.cluster
        self.engine = (OnDemandEngine if on_demand else Engine)(config.policy, kubernetes.cluster)
        self._planner = ShardWorker("planner", _EPOCH, self.engine)
        self.start_evictor(Records())
        kubernetes.listeners.append(self._observe)
        self._expected, kubernetes.admit = ExpectedPods(), self._admit

    def start_evictor(self, records: Records) -> None:
        """Makes a new evictor the leader."""
        self._effects: deque[Effect] = deque()
        self.core = Core(self.config, records, self.kubernetes.now)
        self.core.connect(self.kubernetes.cluster, _EPOCH, self._position, f"evictor-{self._sequence}")

    @property
    def next_deadline(self) -> float:
        """When to call `react` again, if the cluster does not change before."""
        return min(self.engine.next_deadline, self.core.next_deadline, self.core.hints_deadline)

    def react(self) -> None:
        """Runs the planner and the evictor until nothing more happens at this moment, or the model is next to act.

        On demand, the planner has its turn last, so that it takes all the steps of a move at once.
        """
        now, self._edits = self.kubernetes.now, self.kubernetes.cluster.edits
        if now != self._reacted_at or not self._on_demand:
            self._reacted_at = now
            self._plan()  # its heartbeat tells the evictor that it has outlived a jump in time
            self._step()
        while True:
            if self._effects:
                self.carry_out(self._effects.popleft())
            elif self._planner_has_news and not self._on_demand:
                self._plan()
            elif self._on_demand and self._model_has_news and self.core.records.open_moves.being_steered:
                return  # the replacement lands first
            elif self.core.next_deadline <= now:
                self._step()
            elif self._planner_has_news or self._request_plans():
                self._plan()
            elif self.core.hints_deadline <= now:
                self._effects += self.core.step_hints(now)
            else:
                return

    @property
    def _model_has_news(self) -> bool:
        """Whether the model is about to answer a change that the evictor made, which would outdate any forecast."""
        return self.kubernetes.cluster.edits != self._edits

    def _request_plans(self) -> bool:
        """Asks for the plans that the evictor needs next."""
        if not isinstance(self.engine, OnDemandEngine) or self._model_has_news:
            return False
        return self.engine.request(self.core.awaited_plans())

    def _plan(self) -> None:
        """Lets the planner evaluate all that is due."""
        can_move = not self._model_has_news and self.core.has_capacity(self.kubernetes.now)
        if can_move and isinstance(self.engine, OnDemandEngine):
            self.engine.request_if_few()
        while self.reconcile():
            pass
        self._planner_has_news = False

    def reconcile(self) -> bool:
        """Runs one of the planner's short passes. Returns whether another is due."""
        for message in self._planner.reconcile(self.kubernetes.now, self._position):
            self.publish(message)
        return self.engine.next_deadline <= self.kubernetes.now

    def _step(self) -> None:
        self._effects += self.core.step(self.kubernetes.now, paused=self.paused)

    def _handle(self, event: Update | EffectResult) -> None:
        self._effects += self.core.handle(event, self.kubernetes.now)

    def _admit(self, pod: Pod) -> Pod:
        if not self._expected.gates(pod.owner_uid, pod.name, self.kubernetes.now):
            return pod
        return replace(pod, gated=True, steering_gate=True, labels=pod.labels | {STEERING_LABEL: self.config.cluster})

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        item = new or old
        assert item
        event = Event(_EPOCH, self._sequence, self.kubernetes.now, "changed" if new else "removed", item)
        self.publish(event, replaced_version(old, new) if new else old)

    def publish(self, message: LogMessage, old: AnyObject | None = None) -> None:
        """Appends to the log, which both services read at once."""
        self._sequence += 1
        if isinstance(message, Event | MovesChanged):
            self._position = self._sequence
        if isinstance(message, Event | MovesChanged | PlansWanted):
            self._planner.take(message, old, self.kubernetes.now)
            self._planner_has_news = True
        self._handle(Update(self._sequence, message, old, live=True))

    def carry_out(self, effect: Effect) -> None:
        """Does what the evictor asks for, and hands it the result."""
        kubernetes = self.kubernetes
        match effect:
            case effects.Store():
                self._store(effect)
            case effects.ReadRecords(groups):
                self._handle(effects.RecordsRead({group: self.stored[group] for group in groups}))
            case effects.AskForPlans():
                self.publish(PlansWanted())
            case effects.ReadPod(pod):
                self._handle(effects.PodRead(pod.uid, kubernetes.cluster.pods.get(pod.uid), kubernetes.now))
            case effects.ReadLease(uid):
                self._handle(effects.LeaseRead(uid, self.paused))
            case effects.Evict(move):
                self._handle(self.evict(move))
            case effects.ReleasePod(move) if move.surge:
                kubernetes.release(move.pod.uid, move.surge)
                self._handle(effects.EvictionReply(move.pod.uid, EvictionResult.ACCEPTED))
            case effects.GiveBack(pod, deletes):
                if deletes:
                    kubernetes.change(kubernetes.cluster.pods[deletes.uid], deletion_cost=LOWEST_DELETION_COST)
                kubernetes.give_back(pod.uid)
            case effects.WriteHint(pod, cost):
                self._write_hint(pod.uid, cost)
            case effects.SetHolds():
                self._set_holds(effect)
            case effects.CheckSteering(pod):
                self._handle(effects.SteeringChecked(pod.uid))
            case effects.Ungate(pod, node):
                self._ungate(kubernetes.cluster.pods[pod.uid], node)
            case effects.EvictGated(pod):
                kubernetes.evict(pod.uid)
                self._handle(effects.Ungated(pod.uid))
            case effects.WithdrawNomination(pod):
                kubernetes.change(kubernetes.cluster.pods[pod.uid], nominated="")
            case effects.Report(decisions):
                self.decisions += decisions

    def _ungate(self, pod: Pod, node: str | None) -> None:
        labels = {key: value for key, value in pod.labels.items() if key != STEERING_LABEL}
        self.kubernetes.change(pod, gated=False, steering_gate=False, nominated=node or pod.nominated, labels=labels)
        self._handle(effects.Ungated(pod.uid))

    def _write_hint(self, uid: str, cost: int) -> None:
        pod, ours = self.kubernetes.cluster.pods.get(uid), self.config.cluster
        if pod and not pod.has_foreign_cost(ours):
            self.kubernetes.change(pod, deletion_cost=cost, hint=Hint(ours, cost) if cost else None)
        elif pod and pod.hinted_by(ours) and not cost:
            self.kubernetes.change(pod, hint=None)
        self._handle(effects.HintWritten(uid))

    def _store(self, effect: effects.Store) -> None:
        for key, value in effect.records:
            group, _, name = key.partition(".")
            if value is None:
                self.stored[group].pop(name, None)
            else:
                self.stored[group][name] = value
        for announcement in effect.announcements:
            self._expected.take(announcement, self.kubernetes.now)
            self.publish(announcement)
        self._handle(effects.Stored())

    def evict(self, move: Move) -> effects.EvictionReply:
        if refusal := self.kubernetes.evict(move.pod.uid):  # only a PodDisruptionBudget refuses
            return effects.EvictionReply(move.pod.uid, interpret(429, refusal.detail, ["DisruptionBudget"], ""))
        return effects.EvictionReply(move.pod.uid, EvictionResult.ACCEPTED)

    def _set_holds(self, effect: effects.SetHolds) -> None:
        nodes, wanted = self.kubernetes.cluster.nodes, effect.wanted(self.kubernetes.now)
        for name in sorted((wanted ^ effect.tainted) & nodes.keys()):
            self.kubernetes.change(nodes[name], held_by=self.config.cluster if name in wanted else None)
