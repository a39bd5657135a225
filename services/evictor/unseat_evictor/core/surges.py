"""Ends surges: evicts the released pods whose replacements are available, and gives back those that are to stay."""

import math

from unseat.protocol.messages import MovePhase
from unseat_evictor.checks.giving_back import forecast_give_back
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.checks.surges import is_requested, may_finish
from unseat_evictor.core.evictions import Evictions
from unseat_evictor.state.context import Context
from unseat_evictor.state.effects import Effect, GiveBack

_TRY_AGAIN_SECONDS = 2
_JUDGING_SECONDS = 5  # a surge can end without a planner


class SurgeEndings:
    """Lasts for one connection to NATS."""

    def __init__(self, context: Context, evictions: Evictions, tokens: TokenBucket) -> None:
        self._context, self._evictions, self._tokens = context, evictions, tokens
        self._given_back_at: dict[str, float] = {}
        self._finishable_since: dict[str, float] = {}
        self.next_deadline = math.inf

    def finish_one(self, landings_judged: bool) -> list[Effect]:
        """Begins at most one eviction. `landings_judged` says that the planners have seen the replacements."""
        context, pods, now = self._context, self._context.cluster.pods, self._context.now
        surging = context.records.open_moves.in_phase(MovePhase.SURGING)
        if not (surging or self._finishable_since):
            return []
        moves = [
            move
            for move in surging
            if (pod := pods.get(move.pod.uid)) and pod.active and may_finish(context, move, pod)
        ]
        self._finishable_since = {move.pod.uid: self._finishable_since.get(move.pod.uid, now) for move in moves}
        self.next_deadline = math.inf
        if not moves:
            return []
        # Another tool's eviction waits for no planner, and takes no token.
        if requested := next((move for move in moves if is_requested(context, move)), None):
            return self._evictions.finish_surge(requested)
        move = min(moves, key=lambda move: (self._finishable_since[move.pod.uid], move.pod.uid))
        if not landings_judged and now < self._finishable_since[move.pod.uid] + _JUDGING_SECONDS:
            return []
        if refusal := self._tokens.refusal(now):
            self.next_deadline = refusal.until
            return []
        self._tokens.take(now)
        return self._evictions.finish_surge(move)

    def give_back(self) -> list[Effect]:
        """Asks again every few seconds, until the watch shows that the mark has gone."""
        released, now = self._context.cluster.released, self._context.now
        if not (released or self._given_back_at):
            return []
        earlier = self._given_back_at.items()
        self._given_back_at = {uid: at for uid, at in earlier if uid in released and 0 <= now - at < _TRY_AGAIN_SECONDS}
        restoring = (move.pod.uid for move in self._context.records.open_moves.in_phase(MovePhase.RESTORING))
        todo: list[Effect] = []
        for pod in (released[uid] for uid in restoring if uid in released and uid not in self._given_back_at):
            forecast = forecast_give_back(self._context.cluster, pod, now)
            if not forecast.harm:
                self._given_back_at[pod.uid] = now
                todo.append(GiveBack(pod, forecast.deletes))
        return todo
