"""The webhook's decision: which new pods get our scheduling gate."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, field

from unseat.base.wellknown import STEERING_GATE, STEERING_LABEL
from unseat.model import Pod
from unseat.protocol.messages import Move, MovesChanged, SteeringPhase

LEADER_SILENCE_SECONDS = 5  # the leader repeats a move every second or two, for as long as it awaits a pod
# A gated pod reaches the leader in less. If its owner is still asking by then, admission is refusing gated pods.
_GATING_SECONDS = 1.5
_LABEL_PATH = f"/metadata/labels/{STEERING_LABEL.replace('/', '~1')}"
Patch = list[dict[str, Any]]


class _Owner(Struct):
    uid: str = ""


class _Gate(Struct):
    name: str = ""


class _Metadata(Struct, rename="camel"):
    name: str = ""
    labels: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None


class _Spec(Struct, rename="camel"):
    node_name: str = ""
    scheduling_gates: list[_Gate] | None = None


class NewPod(Struct):
    """The fields of a pod under admission that the decision needs."""

    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec = field(default_factory=_Spec)


@dataclass
class _Expected:
    move: Move
    heard: float  # when the leader last announced it
    gating_until: float = math.inf

    def covers(self, owner_uid: str, name: str, now: float) -> bool:
        """A StatefulSet's replacement has the old pod's name."""
        pod = self.move.pod
        is_current = now - self.heard < LEADER_SILENCE_SECONDS and now < self.gating_until
        return is_current and pod.owner_uid == owner_uid and (pod.owner_kind != "StatefulSet" or pod.name == name)


class ExpectedPods:
    """The moves that await a gated replacement, as heard on the log."""

    def __init__(self) -> None:
        self._moves: dict[str, _Expected] = {}

    def take(self, message: MovesChanged, now: float) -> None:
        earlier, changed = self._moves, {move.pod.uid: move for move in message.open}
        kept = {} if message.complete else earlier
        self._moves = {uid: each for uid, each in kept.items() if now - each.heard < LEADER_SILENCE_SECONDS}
        for uid in (*message.closed, *changed):
            self._moves.pop(uid, None)
        for uid, move in changed.items():
            if move.awaits_gated_pod:
                is_repeat = uid in earlier and earlier[uid].move.opened == move.opened
                self._moves[uid] = _Expected(move, now, earlier[uid].gating_until if is_repeat else math.inf)
        # A gated pod has arrived after all, so the owner's other moves may go on waiting for theirs.
        awaiting = (uid for uid, each in earlier.items() if each.move.steering is SteeringPhase.EXPECTED)
        arrived = {changed[uid].pod.owner_uid for uid in awaiting if uid in changed and changed[uid].replacement}
        for each in self._moves.values():
            if each.move.pod.owner_uid in arrived and not each.move.replacement:
                each.gating_until = math.inf

    def gates(self, owner_uid: str, name: str, now: float) -> bool:
        """Whether a new pod of this owner gets the gate. The first such pod starts its moves' time for gating."""
        expected = [each for each in self._moves.values() if each.covers(owner_uid, name, now)]
        for each in expected:
            each.gating_until = min(each.gating_until, now + _GATING_SECONDS)
        return bool(expected)

    def patch_for(self, pod: NewPod, cluster: str, now: float) -> Patch:
        """The JSON Patch for a pod that is being created. It is empty for one that is left alone."""
        owners = pod.metadata.owner_references or ()
        wanted = _can_be_gated(pod) and any(self.gates(owner.uid, pod.metadata.name, now) for owner in owners)
        return gate_patch(pod, cluster, wanted)


def gate_patch(pod: NewPod, cluster: str, wanted: bool) -> Patch:
    """Adds our gate and label if they are `wanted`. Takes them off a pod to which a later webhook has given a node."""
    labels, gates = pod.metadata.labels or {}, [gate.name for gate in pod.spec.scheduling_gates or ()]
    if pod.spec.node_name and STEERING_GATE in gates:  # the API server would refuse it
        paths = [f"/spec/schedulingGates/{gates.index(STEERING_GATE)}", *([_LABEL_PATH] * (STEERING_LABEL in labels))]
        return [{"op": "remove", "path": path} for path in paths]
    if not (wanted and _can_be_gated(pod)):
        return []
    gate = {"name": STEERING_GATE}
    return [
        _add("/spec/schedulingGates/-", gate) if gates else _add("/spec/schedulingGates", [gate]),
        _add(_LABEL_PATH, cluster) if labels else _add("/metadata/labels", {STEERING_LABEL: cluster}),
    ]


def bears_gate_of(pod: Pod, cluster: str) -> bool:
    """Whether the pod has this installation's gate or its label. Another webhook may have dropped the label."""
    if pod.node:
        return False
    return pod.labels[STEERING_LABEL] == cluster if STEERING_LABEL in pod.labels else pod.steering_gate


def _can_be_gated(pod: NewPod) -> bool:
    return not pod.spec.node_name and all(gate.name != STEERING_GATE for gate in pod.spec.scheduling_gates or ())


def _add(path: str, value: object) -> dict[str, Any]:
    return {"op": "add", "path": path, "value": value}
