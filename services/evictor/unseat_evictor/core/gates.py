"""Steering: sends each gated replacement to its move's target, and learns whether that works.

The webhook gates every new pod of an owner while one of its moves expects a replacement. The tracker pairs such pods
with moves. Here a paired pod is nominated for its target, and any other is let go.
"""

import math
from dataclasses import dataclass

from unseat.model import Pod
from unseat.protocol.messages import Move, MovePhase, SteeringPhase
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat_evictor.moves.ledger import advance_steering
from unseat_evictor.moves.replacements import came_after, has_our_gate
from unseat_evictor.state.context import Context, Nomination
from unseat_evictor.state.effects import Effect, EvictGated, Ungate, Ungated, WithdrawNomination
from unseat_evictor.state.steering import ALL_SCHEDULERS

_TRY_AGAIN_SECONDS = 1
_SIBLING_SECONDS = 1  # a nominated pod is bound within milliseconds
_MOST_REFUSALS = 3
_AWAITING_REPLACEMENT = (MovePhase.OPENED, MovePhase.EVICTED, MovePhase.RELEASING, MovePhase.SURGING)


@dataclass
class _Gate:
    """Our gate on one pod."""

    since: float
    remove_after: float = -math.inf  # infinite while a request is under way
    refusals: int = 0  # how often admission has refused its removal


def withdrawals(context: Context) -> list[WithdrawNomination]:
    """What would take back all our nominations."""
    pods = context.cluster.pods
    return [WithdrawNomination(pods[uid], each.node) for uid, each in context.nominations.items() if uid in pods]


class Gates:
    """The pods that have our scheduling gate or our nomination. It lasts for one connection to NATS."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gates: dict[str, _Gate] = {}
        self._nominations = context.nominations = {}
        # Between connections gates are removed without a nomination, so earlier moves prove nothing.
        context.interrupted = set(context.records.moves.rows)
        for pod in context.cluster.on_node[""]:
            self.observe(pod)
        for move in context.records.moves:
            if replacement := context.cluster.pods.get(move.replacement):
                self._adopt_nomination(move, replacement)

    def observe(self, pod: Pod) -> bool:
        """Takes a pod that has changed, and returns whether it has a mark of ours."""
        if gated := has_our_gate(self._context, pod):
            self._gates.setdefault(pod.uid, _Gate(self._context.now))
            if pod.nominated:  # the scheduler nominates no gated pod
                self._nominations.setdefault(pod.uid, Nomination(pod.nominated))
        return gated or pod.uid in self._nominations

    @property
    def oldest(self) -> float:
        """For how many seconds a pod has had our gate, at most."""
        return self._context.now - min((gate.since for gate in self._gates.values()), default=self._context.now)

    @property
    def next_deadline(self) -> float:
        if not (self._gates or self._nominations):
            return math.inf
        due = [gate.remove_after for gate in self._gates.values()]
        due += [each.withdraw_after for each in self._nominations.values()]
        return min((moment for moment in due if moment > self._context.now), default=math.inf)

    def reconcile(self) -> list[Effect]:
        """To be called after the tracker, so that replacements are paired with their moves."""
        context, pods = self._context, self._context.cluster.pods
        moves = context.records.open_moves
        for move in moves.being_steered:
            if move.state in _AWAITING_REPLACEMENT and (pod := pods.get(move.replacement)):
                self._advance(move, pod)
        if not (self._gates or self._nominations or context.unmatched_gated_pods):
            return []
        self._gates = {uid: e for uid, e in self._gates.items() if uid in pods and has_our_gate(context, pods[uid])}
        context.unmatched_gated_pods = {
            uid for uid in context.unmatched_gated_pods if uid in pods and moves.of_owner(pods[uid].owner_uid)
        }
        effects = [self._remove(gate, pods[uid]) for uid, gate in self._gates.items()]
        effects += map(self._withdraw, list(self._nominations))
        return list(filter(None, effects))

    def _move_replaced_by(self, uid: str) -> Move | None:
        return self._context.records.open_moves.replaced_by(uid)

    def _adopt_nomination(self, move: Move, pod: Pod) -> None:
        """A former leader may have nominated the replacement."""
        if move.steering and not pod.node and pod.nominated == move.target:
            self._nominations.setdefault(pod.uid, Nomination(pod.nominated))

    def _remove(self, gate: _Gate, pod: Pod) -> Effect | None:
        now, move = self._context.now, self._move_replaced_by(pod.uid)
        if move is None:
            self._context.unmatched_gated_pods.add(pod.uid)
            if now < gate.since + _SIBLING_SECONDS and self._would_overtake(pod):
                return None
        if now < gate.remove_after:
            return None
        gate.remove_after = math.inf
        if gate.refusals >= _MOST_REFUSALS and pod.steering_gate:
            return EvictGated(pod)
        # Only once: from Kubernetes 1.35 a nomination is refused if the pod has been bound meanwhile.
        if move and move.target and move.steering is SteeringPhase.NOMINATED and pod.uid not in self._nominations:
            self._nominations[pod.uid] = Nomination(move.target)
            return Ungate(pod, move.target)
        return Ungate(pod, None)

    def _would_overtake(self, pod: Pod) -> bool:
        """Whether a pod from a scale-up could take the place that a hard spread leaves for a nominated sibling."""
        if not pod.template.has_hard_spread:
            return False
        moves = self._context.records.open_moves.of_owner(pod.owner_uid)
        return any(move.steering is SteeringPhase.NOMINATED and move.needs_room for move in moves)

    def _withdraw(self, uid: str) -> Effect | None:
        """The scheduler may never clear a nomination, and no autoscaler adds a node for a nominated pod."""
        now, nomination = self._context.now, self._nominations[uid]
        pod, move = self._context.cluster.pods.get(uid), self._move_replaced_by(uid)
        is_wanted = move is not None and move.steering is SteeringPhase.NOMINATED and move.needs_room
        if pod and not pod.node and (is_wanted or uid in self._gates):
            return None
        if pod is None or pod.node or pod.nominated != nomination.node:
            del self._nominations[uid]
            return None
        if now < nomination.withdraw_after:
            return None
        nomination.withdraw_after = now + _TRY_AGAIN_SECONDS
        return WithdrawNomination(pod, nomination.node)

    def take_result(self, result: Ungated) -> None:
        """Until the watch shows that the gate has gone, its removal is tried again every second."""
        context, move = self._context, self._move_replaced_by(result.uid)
        if gate := self._gates.get(result.uid):
            gate.remove_after = context.now + _TRY_AGAIN_SECONDS
            gate.refusals += result.refused
        if not (result.error and move and move.steering is SteeringPhase.NOMINATED):
            return
        if result.forbidden:
            context.steering.turn_off(ALL_SCHEDULERS, result.error, context.now)
        self._miss(move, result.error)

    def _advance(self, move: Move, pod: Pod) -> None:
        if move.steering is SteeringPhase.EXPECTED:
            self._take_new_replacement(move, pod)
        elif move.steering is SteeringPhase.NOMINATED and pod.node:
            self._take_landing(move, pod)
        elif move.steering is SteeringPhase.NOMINATED and pod.unschedulable and not self._may_preempt(move, pod):
            self._set(move, SteeringPhase.DROPPED)

    def _may_preempt(self, move: Move, pod: Pod) -> bool:
        """While it waits for a placeholder on its target to go, the nomination is the scheduler's too."""
        return pod.template.preempts and self._target_fits(move, pod)

    def _take_new_replacement(self, move: Move, pod: Pod) -> None:
        self._adopt_nomination(move, pod)
        if has_our_gate(self._context, pod):
            self._set(move, SteeringPhase.NOMINATED if self._target_fits(move, pod) else SteeringPhase.DROPPED)
        else:
            self._miss(move, f"the webhook did not gate {pod.path}, or admission refused it with the gate")

    def _take_landing(self, move: Move, pod: Pod) -> None:
        if pod.node == move.target:
            self._context.steering.note_success(move.pod, self._context.now)
            self._set(move, SteeringPhase.ON_TARGET)
        elif self._target_fits(move, pod) and not self._has_new_siblings(move, pod):
            self._miss(move, f"{pod.path} was nominated for {move.target}, and bound to {pod.node}")
        else:
            self._set(move, SteeringPhase.DROPPED)

    def _has_new_siblings(self, move: Move, pod: Pod) -> bool:
        """Pods from a scale-up change a hard spread's skew, so the target may not have fitted when it was tried."""
        siblings = self._context.cluster.owned_by[pod.owner_uid] if pod.template.has_hard_spread else ()
        return any(each.uid != pod.uid and came_after(each, move) for each in siblings)

    def _miss(self, move: Move, why: str) -> None:
        if move.pod.uid in self._context.interrupted:
            self._set(move, SteeringPhase.DROPPED)
        else:
            self._context.steering.note_miss(move, why, self._context.now)
            self._set(move, SteeringPhase.MISSED)

    def _set(self, move: Move, phase: SteeringPhase) -> None:
        advance_steering(self._context, move, phase)

    def _target_fits(self, move: Move, pod: Pod) -> bool:
        """Whether the target takes the real replacement, with the room of the other open moves reserved."""
        cluster = self._context.cluster
        if (node := cluster.nodes.get(move.target or "")) is None:
            return False
        others = self._context.records.open_moves.without(move.pod.uid)
        layout = Layout.with_moves(cluster, others).without([pod.uid])
        return not Filters(layout.preempted_by(pod) or layout, pod, move.pod).refusal(node)
