"""Clears a node by moves whose landings are forecast. Such a chain has one level: each victim must fit as it is."""

from unseat.model import Pod
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import move_all
from unseat_planner.solvers.base import Attempt
from unseat_planner.solvers.make_room.mover import Mover, Obstacle
from unseat_planner.solvers.make_room.reservations import Chain, Relocation, Reservations
from unseat_planner.view.view import View

_SEARCHES = 5  # of full length in one evaluation, so that a hopeless one does not hold up other kinds of pods


class PredictedMover(Mover):
    """Asks the forecast where each victim would land, and moves it only if that helps."""

    side_by_side = False  # a forecast holds only if no other group is ahead of it

    @staticmethod
    def allowance(view: View, spent: int) -> int:
        return min(view.effort.prediction_work, _SEARCHES * view.effort.prediction_work - spent)

    def clear(self, reserved: Reservations, node: str) -> Chain | None:
        kept: set[str] = set()
        while victims := self.victims(reserved, node, kept):
            attempt = self._predict(reserved, victims)
            if attempt.groups:
                return self._with_moves(Chain(node, reserved), attempt)
            (stuck,) = attempt.skipped
            self.obstacle = self.obstacle or Obstacle(stuck.violation.pod, stuck.refusal)
            kept.add(stuck.violation.pod.uid)
        return None

    def replay(self, chain: Chain, moves: list[Relocation]) -> Chain | None:
        if not moves:
            return chain
        attempt = self._predict(chain.reserved, [self.cluster.pods[move.uid] for move in moves])
        return self._with_moves(chain, attempt) if attempt.groups else None

    def _predict(self, reserved: Reservations, victims: list[Pod]) -> Attempt:
        strategy, layout = self.context.strategy, reserved.layout

        def predict() -> Attempt:
            self.work += len(victims) * (20 + len(self.cluster.nodes) // 50)
            goal = Goal(self.view, strategy, self.context.scope, self.need.pod)
            return move_all(goal, layout, [strategy.violation_for(self.need, pod) for pod in victims])

        return self.view.cached((layout, self.need.pod.uid, frozenset(pod.uid for pod in victims)), predict)

    def _with_moves(self, chain: Chain, attempt: Attempt) -> Chain:
        for step in attempt.groups[0].steps:
            pod, target = step.violation.pod, step.target or ""
            chain = chain.then(Relocation(pod.uid, pod.node, target, self.need.pod.path, step.steer, step.room))
        return chain
