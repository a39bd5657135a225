"""The open moves, indexed. A large cluster has hundreds, and each question concerns few of them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from unseat.protocol.messages import NOT_DISPLACING, Cause, Move, MovePhase, SteeringPhase

_NEEDS_ROOM, _STEERING_UNDER_WAY = "needs room", "steering under way"
STEERING_UNDER_WAY = (SteeringPhase.EXPECTED, SteeringPhase.NOMINATED)


def _keys(move: Move | None) -> tuple[Hashable, ...]:
    """For each index, the group in which a move is filed, or None."""
    if move is None:
        return (None,) * 7
    return (
        move.state,
        move.cause,
        ("owner", move.pod.owner_uid),
        ("node", move.group_node),
        ("replacement", move.replacement) if move.replacement else None,
        _NEEDS_ROOM if move.needs_room else None,
        _STEERING_UNDER_WAY if move.steering in STEERING_UNDER_WAY else None,
    )


class OpenMoves(dict[str, Move]):
    """By their pod's UID. Change it only by assignment and `pop`, which keep the indexes.

    The order within an index depends on history. Whatever decides by order sorts first.
    """

    def __init__(self, moves: Iterable[Move] = ()) -> None:
        self._groups: dict[Hashable, tuple[str, ...]] = {}  # tuples, so that copies can share them
        self._leaving: frozenset[str] | None = None
        for move in moves:
            self[move.pod.uid] = move

    @classmethod
    def of(cls, moves: Mapping[str, Move]) -> "OpenMoves":
        return moves if isinstance(moves, OpenMoves) else cls(moves.values())

    def __setitem__(self, uid: str, move: Move) -> None:
        self._refile(uid, move)
        super().__setitem__(uid, move)

    def pop(self, uid: str, default: Any = None) -> Any:
        self._refile(uid, None)
        return super().pop(uid, default)

    def _refile(self, uid: str, move: Move | None) -> None:
        groups, self._leaving = self._groups, None
        for before, after in zip(_keys(self.get(uid)), _keys(move), strict=True):
            if before == after:
                continue
            if before and len(uids := groups.pop(before)) > 1:
                place = uids.index(uid)
                groups[before] = uids[:place] + uids[place + 1 :]
            if after:
                groups[after] = (*groups.get(after, ()), uid)

    def without(self, uid: str) -> "OpenMoves":
        """A copy without that pod's move, or itself if the pod has none."""
        if uid not in self:
            return self
        rest = OpenMoves()
        rest.update(self)
        rest._groups = self._groups.copy()
        rest.pop(uid)
        return rest

    def _under(self, key: Hashable) -> Sequence[Move]:
        return [self[uid] for uid in self._groups[key]] if key in self._groups else ()

    def in_phase(self, *phases: MovePhase) -> Sequence[Move]:
        if self._groups.keys().isdisjoint(phases):
            return ()
        return [move for phase in phases for move in self._under(phase)]

    def of_cause(self, cause: Cause) -> Sequence[Move]:
        return self._under(cause)

    def of_owner(self, uid: str) -> Sequence[Move]:
        return self._under(("owner", uid))

    def of_group(self, node: str) -> Sequence[Move]:
        """Those that help to clear the node."""
        return self._under(("node", node))

    def replaced_by(self, uid: str) -> Move | None:
        """The move whose replacement has this UID."""
        uids = self._groups.get(("replacement", uid))
        return self[uids[0]] if uids else None

    @property
    def needing_room(self) -> Sequence[Move]:
        """Those whose replacement is expected, and has no node yet."""
        return self._under(_NEEDS_ROOM)

    @property
    def being_steered(self) -> Sequence[Move]:
        """Those whose replacement has yet to be sent to its target, or to get there."""
        return self._under(_STEERING_UNDER_WAY)

    @property
    def leaving(self) -> frozenset[str]:
        """The UIDs of the pods that count as gone."""
        if self._leaving is None:
            staying = [move.pod.uid for move in self.in_phase(*NOT_DISPLACING)]
            self._leaving = frozenset(self.keys() - staying if staying else self)
        return self._leaving
