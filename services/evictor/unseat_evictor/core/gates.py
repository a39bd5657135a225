"""Steering: sends each gated replacement to its move's target, and learns whether that works.

The webhook gates every new pod of an owner while one of its moves expects a replacement. The tracker pairs such pods
with moves. Here a paired pod is nominated for its target, and any other is let go at once.
"""

import math

from unseat.messages import Move, MovePhase, SteeringPhase
from unseat.model import Pod
from unseat.scheduling.fit import accepts_pods
from unseat.scheduling.forecast import has_room
from unseat.scheduling.layout import Layout
from unseat.scheduling.topology import Topology
from unseat_evictor.moves.ledger import advance_steering
from unseat_evictor.moves.replacements import has_our_gate
from unseat_evictor.state.context import Context
from unseat_evictor.state.effects import Effect, Ungate, Ungated
from unseat_evictor.state.steering import ALL_SCHEDULERS

_TRY_AGAIN_SECONDS = 1
_AWAITING_REPLACEMENT = (MovePhase.OPENED, MovePhase.EVICTED, MovePhase.RELEASING, MovePhase.SURGING)


class Gates:
    """The pods that have our scheduling gate. It lasts for one connection to NATS."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gated_since: dict[str, float] = {}
        self._ungate_after: dict[str, float] = {}  # infinite while a request is under way
        # Between connections gates are removed without a nomination, so earlier moves prove nothing.
        context.interrupted = set(context.records.moves.rows)
        for pod in context.cluster.on_node[""]:
            self.observe(pod)

    def observe(self, pod: Pod) -> bool:
        """Takes a pod that has changed, and returns whether it has our gate."""
        if gated := has_our_gate(self._context, pod):
            self._gated_since.setdefault(pod.uid, self._context.now)
        return gated

    @property
    def oldest(self) -> float:
        """For how many seconds a pod has had our gate, at most."""
        return self._context.now - min(self._gated_since.values(), default=self._context.now)

    @property
    def next_deadline(self) -> float:
        return min(self._ungate_after.values(), default=math.inf)

    def reconcile(self) -> list[Effect]:
        """To be called after the tracker, so that replacements are paired with their moves."""
        context, pods = self._context, self._context.cluster.pods
        for move in context.records.moves:
            if move.state in _AWAITING_REPLACEMENT and (pod := pods.get(move.replacement)):
                self._advance(move, pod)
        still = [uid for uid in self._gated_since if uid in pods and has_our_gate(context, pods[uid])]
        self._gated_since = {uid: self._gated_since[uid] for uid in still}
        self._ungate_after = {uid: self._ungate_after[uid] for uid in still if uid in self._ungate_after}
        moving = {move.pod.owner_uid for move in context.records.moves}
        context.unmatched_gated_pods = {
            uid for uid in context.unmatched_gated_pods if uid in pods and pods[uid].owner_uid in moving
        }
        return [self._ungate(pods[uid]) for uid in still if context.now >= self._ungate_after.get(uid, 0)]

    def _ungate(self, pod: Pod) -> Ungate:
        self._ungate_after[pod.uid] = math.inf
        move = next((each for each in self._context.records.moves if each.replacement == pod.uid), None)
        if move is None:
            self._context.unmatched_gated_pods.add(pod.uid)
        return Ungate(pod, move.target if move and move.steering is SteeringPhase.NOMINATED else None)

    def take_result(self, result: Ungated) -> None:
        """Until the watch shows that the gate has gone, its removal is tried again every second."""
        if result.uid in self._ungate_after:
            self._ungate_after[result.uid] = self._context.now + _TRY_AGAIN_SECONDS
        move = next((each for each in self._context.records.moves if each.replacement == result.uid), None)
        if not (result.error and move and move.steering is SteeringPhase.NOMINATED):
            return
        proven, scheduler = self._context.steering.proven, move.pod.template.scheduler
        if result.forbidden or scheduler not in proven:
            self._miss(move, ALL_SCHEDULERS, result.error)
        else:  # one failed request does not show that steering is broken, so the next move is a trial
            proven.remove(scheduler)
            self._set(move, SteeringPhase.DROPPED)

    def _advance(self, move: Move, pod: Pod) -> None:
        scheduler = pod.template.scheduler
        if move.steering is SteeringPhase.EXPECTED and not has_our_gate(self._context, pod):
            self._miss(move, ALL_SCHEDULERS, f"the webhook did not gate {pod.path}")
        elif move.steering is SteeringPhase.EXPECTED:
            self._set(move, SteeringPhase.NOMINATED if self._target_fits(move, pod) else SteeringPhase.DROPPED)
        elif move.steering is not SteeringPhase.NOMINATED or not pod.node:
            return
        elif pod.node == move.target:
            self._context.steering.note_success(scheduler, self._context.now)
            self._set(move, SteeringPhase.ON_TARGET)
        elif self._target_fits(move, pod):
            self._miss(move, scheduler, f"{pod.path} was nominated for {move.target}, and bound to {pod.node}")
        else:
            self._set(move, SteeringPhase.DROPPED)

    def _miss(self, move: Move, scheduler: str, why: str) -> None:
        if move.pod.uid in self._context.interrupted:
            self._set(move, SteeringPhase.DROPPED)
        else:
            self._context.steering.note_failure(scheduler, why, self._context.now)
            self._set(move, SteeringPhase.MISSED)

    def _set(self, move: Move, phase: SteeringPhase) -> None:
        advance_steering(self._context, move, phase)

    def _target_fits(self, move: Move, pod: Pod) -> bool:
        """Whether the target takes the real replacement, with the room of the other open moves reserved."""
        cluster = self._context.cluster
        if (node := cluster.nodes.get(move.target or "")) is None:
            return False
        others = (each for each in self._context.records.moves if each.pod.uid != move.pod.uid)
        layout = Layout.with_moves(cluster, others).without([pod.uid])
        admitted = accepts_pods(node) and pod.template.rules.admits(node) and node.name not in layout.held_against(pod)
        return admitted and has_room(layout, pod, node.name) and not Topology(layout, pod).refusal(node)
