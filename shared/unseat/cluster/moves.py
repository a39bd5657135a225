"""The open moves, indexed. A large cluster has hundreds, and each question concerns few of them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

from unseat.protocol.messages import NOT_DISPLACING, Cause, Move, MovePhase, SteeringPhase

_NEEDS_ROOM, _STEERING_UNDER_WAY = "needs room", "steering under way"
_NONE: dict[str, Move] = {}
STEERING_UNDER_WAY = (SteeringPhase.EXPECTED, SteeringPhase.NOMINATED)


def _keys(move: Move) -> Iterator[Hashable]:
    """The groups in which a move is filed."""
    yield from (move.state, move.cause, ("owner", move.pod.owner_uid), ("replacement", move.replacement))
    yield "node", move.group or move.pod.node
    if move.needs_room:
        yield _NEEDS_ROOM
    if move.steering in STEERING_UNDER_WAY:
        yield _STEERING_UNDER_WAY


class OpenMoves(dict[str, Move]):
    """By their pod's UID. Change it only by assignment and `pop`, which keep the indexes.

    The order within an index depends on history. Whatever decides by order sorts first.
    """

    def __init__(self, moves: Iterable[Move] = ()) -> None:
        # A group is replaced and never changed, so that copies can share it, and callers can go on reading it.
        self._groups: dict[Hashable, dict[str, Move]] = {}
        self._leaving: frozenset[str] | None = None
        for move in moves:
            self[move.pod.uid] = move

    @classmethod
    def of(cls, moves: Mapping[str, Move]) -> "OpenMoves":
        return moves if isinstance(moves, OpenMoves) else cls(moves.values())

    def __setitem__(self, uid: str, move: Move) -> None:
        self._unfile(uid)
        super().__setitem__(uid, move)
        for key in _keys(move):
            self._groups[key] = self._groups.get(key, _NONE) | {uid: move}

    def pop(self, uid: str, default: Any = None) -> Any:
        self._unfile(uid)
        return super().pop(uid, default)

    def _unfile(self, uid: str) -> None:
        self._leaving = None
        for key in _keys(self[uid]) if uid in self else ():
            if len(group := self._groups.pop(key)) > 1:
                self._groups[key] = group = group.copy()
                del group[uid]

    def without(self, uid: str) -> "OpenMoves":
        """A copy without that pod's move, or itself if the pod has none."""
        if uid not in self:
            return self
        rest = OpenMoves()
        rest.update(self)
        rest._groups = self._groups.copy()
        rest.pop(uid)
        return rest

    def in_phase(self, *phases: MovePhase) -> list[Move]:
        return [move for phase in phases if phase in self._groups for move in self._groups[phase].values()]

    def of_cause(self, cause: Cause) -> Collection[Move]:
        return self._groups.get(cause, _NONE).values()

    def of_owner(self, uid: str) -> Collection[Move]:
        return self._groups.get(("owner", uid), _NONE).values()

    def of_group(self, node: str) -> Collection[Move]:
        """Those that help to clear the node."""
        return self._groups.get(("node", node), _NONE).values()

    def replaced_by(self, uid: str) -> Move | None:
        """The move whose replacement has this UID."""
        return next(iter(self._groups.get(("replacement", uid), _NONE).values()), None)

    @property
    def needing_room(self) -> Collection[Move]:
        """Those whose replacement is expected, and has no node yet."""
        return self._groups.get(_NEEDS_ROOM, _NONE).values()

    @property
    def being_steered(self) -> Collection[Move]:
        """Those whose replacement has yet to be sent to its target, or to get there."""
        return self._groups.get(_STEERING_UNDER_WAY, _NONE).values()

    @property
    def leaving(self) -> frozenset[str]:
        """The UIDs of the pods that count as gone."""
        if self._leaving is None:
            staying = [move.pod.uid for move in self.in_phase(*NOT_DISPLACING)]
            self._leaving = frozenset(self.keys() - staying if staying else self)
        return self._leaving
