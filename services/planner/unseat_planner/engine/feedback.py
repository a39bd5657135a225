"""What the evictor has told a planner: its moves, the pods that it could not evict, and what it has learned."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat.protocol.messages import Move, MovePhase, Trigger
from unseat_planner.engine.invalidator import Invalidator
from unseat_planner.strategies.base import Strategy
from unseat_planner.view.effort import Effort
from unseat_planner.view.recent import RecentMoves
from unseat_planner.view.view import View

_BY_A_MOVE = Trigger("move", 0)


class Feedback:
    """Each setter invalidates the scopes that its news can affect. It also judges the moves' landings."""

    def __init__(
        self,
        policy: Policy,
        cluster: Cluster,
        moves: OpenMoves,
        strategies: Sequence[Strategy[Any]],
        invalidator: Invalidator,
    ) -> None:
        self._policy, self._cluster, self._moves, self._invalidator = policy, cluster, moves, invalidator
        self._strategies = {(each.rule.profile, each.rule.strategy): each for each in strategies}
        self.refused: dict[str, float] = {}  # see `set_refused`
        self.unsteered: dict[str, float] = {}  # see `set_unsteered`
        self.learned_minimums: dict[str, int] = {}
        self.recent = RecentMoves(policy.settings.move_cooldown)
        self.recent.placed.update(move.replacement for move in moves.values() if move.replacement)
        self.futile: set[str] = set()  # the UIDs of pods whose open move turned out not to help
        self._judged: dict[str, str] = {}  # by the pod's UID, the replacement whose landing was judged
        self._unjudged = {uid: move for uid, move in moves.items() if move.landed}
        # The engine resets these two when it has taken note.
        self.has_news = False
        self.served: set[Strategy[Any]] = set()  # those with a move that has changed

    def inherit(self, earlier: "Feedback") -> None:
        """Takes over what the evictor does not repeat after a reconnect."""
        placed, self.recent = self.recent.placed, earlier.recent.copy()
        self.recent.placed |= placed
        self.refused, self.unsteered = dict(earlier.refused), earlier.unsteered
        self.learned_minimums = earlier.learned_minimums

    def _news(self) -> Invalidator:
        """Notes that the evictor has changed something, and returns the invalidator for it."""
        self.has_news, self._invalidator.trigger = True, _BY_A_MOVE
        return self._invalidator

    def _strategy_of(self, move: Move) -> Strategy[Any] | None:
        return self._strategies.get((move.cause.profile, move.cause.strategy))

    def set_move(self, uid: str, move: Move | None) -> None:
        """Opens or updates the pod's move, or closes it if `move` is None."""
        old = self._moves.get(uid)
        self._unjudged.pop(uid, None)
        if move:
            self._open(uid, move)
        elif old:
            self._close(uid, old)
        versions = [each for each in (old, move) if each]
        self._news().move_changed(versions)
        self.served.update(filter(None, map(self._strategy_of, versions)))

    def _open(self, uid: str, move: Move) -> None:
        self._moves[uid] = move
        self.recent.discard(uid)
        if move.replacement:
            self.recent.placed.add(move.replacement)
        if move.landed and self._judged.get(uid) != move.replacement:
            self._unjudged[uid] = move

    def _close(self, uid: str, move: Move) -> None:
        self._moves.pop(uid)
        was_made, strategy = move.landed and move.state != MovePhase.RESTORING, self._strategy_of(move)
        if was_made and strategy and strategy.searches_nodes:
            self.recent.add(move)
        self.futile.discard(uid)
        self._judged.pop(uid, None)

    def set_refused(self, uid: str, until: float | None) -> None:
        """The pod's eviction was refused or denied, so other pods go first until then. None forgets the refusal."""
        old = self.refused.pop(uid, None)
        if until is not None:
            self.refused[uid] = until
        if old != until and (pod := self._cluster.pods.get(uid)):
            self._news().pod_changed(pod, moved=True)

    def add_placed(self, uids: Iterable[str]) -> None:
        """These pods are the replacements of closed moves, of which a new planner has seen nothing."""
        for uid in set(uids) - self.recent.placed:
            self.recent.placed.add(uid)
            if pod := self._cluster.pods.get(uid):
                self._news().pod_changed(pod, moved=True)

    def set_unsteered(self, unsteered: Mapping[str, float]) -> None:
        """Until when landings are predicted instead of steered, by scheduler or owner UID. "" stands for all."""
        if unsteered != self.unsteered:
            self.unsteered = dict(unsteered)
            self._news().steering_changed()

    def set_learned_minimums(self, minimums: Mapping[str, int]) -> None:
        """By pool, the size below which the evictor has seen that its autoscaler does not go."""
        if minimums != self.learned_minimums:
            self.learned_minimums = dict(minimums)
            self._news().minimums_changed()

    def view(self, now: float, effort: Effort) -> View:
        """The view for one reconcile, once what is too old has been forgotten."""
        cluster = self._cluster
        self.recent.advance(now)
        # A lapsed refusal is kept while its pod exists, since that pod is the first to try in an atomic group.
        self.refused = {uid: until for uid, until in self.refused.items() if now < until or uid in cluster.pods}
        answers = self._invalidator.answers if effort.follows_changes else None
        view = View(self._policy, cluster, self._moves, self.refused, now, effort, self.recent, self.unsteered, answers)
        view.learned_minimums = self.learned_minimums
        return view

    def judge_landings(self, view: View) -> None:
        """Adds to `futile` each move whose replacement was bound to a node where it does not help."""
        for uid, move in list(self._unjudged.items()):
            if (pod := self._cluster.pods.get(move.replacement)) and view.layout.stays(pod):
                del self._unjudged[uid]
                self._judged[uid] = pod.uid
                if (strategy := self._strategy_of(move)) and not strategy.move_helped(view, move, pod):
                    self.futile.add(uid)
