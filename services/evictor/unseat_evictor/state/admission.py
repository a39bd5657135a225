"""The webhook's decision: which new pods get our scheduling gate."""

from typing import Any

from msgspec import Struct, field

from unseat.messages import Move, MovesChanged
from unseat.wellknown import STEERING_GATE, STEERING_LABEL

LEADER_SILENCE_SECONDS = 5  # the leader repeats a move every second or two, for as long as it awaits a pod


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


class ExpectedPods:
    """The moves that await a gated replacement, as heard on the log. Asking changes nothing, so it may be repeated."""

    def __init__(self) -> None:
        self._moves: dict[str, tuple[Move, float]] = {}  # each with when it was last heard of

    def take(self, message: MovesChanged, now: float) -> None:
        kept = {} if message.complete else self._moves
        self._moves = {uid: each for uid, each in kept.items() if now - each[1] < LEADER_SILENCE_SECONDS}
        for uid in (*message.closed, *(move.pod.uid for move in message.open)):
            self._moves.pop(uid, None)
        self._moves |= {move.pod.uid: (move, now) for move in message.open if move.awaits_gated_pod}

    def expects(self, owner_uid: str, name: str, now: float) -> bool:
        """Whether a new pod of this owner may be a replacement. A StatefulSet's has the old pod's name."""
        return any(
            move.pod.owner_uid == owner_uid
            and now - heard < LEADER_SILENCE_SECONDS
            and (move.pod.owner_kind != "StatefulSet" or move.pod.name == name)
            for move, heard in self._moves.values()
        )

    def patch_for(self, pod: NewPod, cluster: str, now: float) -> list[dict[str, Any]]:
        """The JSON Patch that gates and labels the pod. It is empty for a pod that is left alone."""
        meta, gates = pod.metadata, pod.spec.scheduling_gates
        if pod.spec.node_name or any(gate.name == STEERING_GATE for gate in gates or ()):
            return []
        if not any(self.expects(owner.uid, meta.name, now) for owner in meta.owner_references or ()):
            return []
        gate = {"name": STEERING_GATE}
        return [
            _add("/spec/schedulingGates/-", gate) if gates else _add("/spec/schedulingGates", [gate]),
            _add(f"/metadata/labels/{STEERING_LABEL.replace('/', '~1')}", cluster)
            if meta.labels
            else _add("/metadata/labels", {STEERING_LABEL: cluster}),
        ]


def _add(path: str, value: object) -> dict[str, Any]:
    return {"op": "add", "path": path, "value": value}
