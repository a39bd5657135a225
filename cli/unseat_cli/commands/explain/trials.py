"""Finds what would let a pod move, by trying changes on the model. Only a change that works there is named."""

from collections.abc import Iterable, Iterator

from unseat.model import Pod
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_cli.commands.explain.changes import Option, options
from unseat_cli.commands.explain.model import Change, Model, Verdicts
from unseat_planner.view.effort import FORECAST_WORK

_MOST_CHANGES_TOGETHER = 4
# A trial plans the whole cluster, so where that is much work there are fewer.
_FEWEST_TRIALS, _MOST_TRIALS, _ENOUGH_WORK = 8, 300, 5000 * FORECAST_WORK
_NOT_PICKED = "It may stay then too: on a model of the cluster with the window open, it is not asked to leave."
Changes = tuple[Change, ...]


class _OutOfTrials(Exception):
    pass


def remedies(model: Model, pod: Pod) -> tuple[list[str], str]:
    """What would let the pod move, and a sentence that says so. Both are empty if there is nothing to try."""
    verdict = model.verdicts.by_uid.get(pod.uid)
    if verdict is None or pod.uid in model.verdicts.moving:
        return [], ""
    search, found = _Search(model, pod, verdict), []
    try:
        for changes in search.shortest():
            found.append(", and ".join(change.text for change in changes))
    except _OutOfTrials:
        if not found:
            return [], "Not every change was tried for it: the pods that you ask about share a number of trials."
    if not found:
        return [], _without_a_remedy(search, verdict)
    goal = "let it move" if pod.node else "give it a node"
    if search.moves_another:
        goal += ", or another pod in its place"
    head = "this" if len(found) == 1 else "each of these"
    return found, f"Tried on a model of the cluster, {head} would {goal}: {'; '.join(found)}."


def _without_a_remedy(search: "_Search", verdict: Decision) -> str:
    behind = f"There is a further obstacle: {search.next_obstacle}." if search.next_obstacle else ""
    if verdict.reason == Reason.WINDOW:  # a window opens by itself, so the pod is not stuck for want of a change
        return behind or _NOT_PICKED * search.ends_the_objection
    return f"No change that unseat tried on a model of the cluster would help. {behind}".rstrip() * search.has_tried


class _Search:
    """Tries single changes first. Where one only uncovers the next obstacle, it tries changes for that one too."""

    def __init__(self, model: Model, pod: Pod, verdict: Decision) -> None:
        self._model, self._pod, self._verdict = model, pod, verdict
        self.has_tried = self.moves_another = False
        self.ends_the_objection = False  # after some change, the pod was neither held back nor asked to leave
        self.next_obstacle = ""  # the last that a change uncovered

    def shortest(self) -> Iterator[Changes]:
        """The sets of changes that work, of the smallest size that any does."""
        frontier: list[tuple[Changes, Decision]] = [((), self._verdict)]
        for _ in range(_MOST_CHANGES_TOGETHER):
            further: dict[tuple[str, str], tuple[Changes, Decision]] = {}  # one way to each new obstacle is enough
            solved = False
            for made, obstacle in frontier:
                for option in self._options(obstacle):
                    for changes in ((*made, change) for change in option if change not in made):
                        after = self._try(changes)
                        if self._helps(after):
                            solved = True
                            yield changes
                            break
                        if (new := self._obstacle(after)) is None:
                            self.ends_the_objection |= self._pod.uid not in after.by_uid
                        elif (new.uid, new.reason) != (obstacle.uid, obstacle.reason):
                            further.setdefault((new.uid, new.reason), (changes, new))
            if solved:
                return
            frontier = list(further.values())
            self._note_next_obstacle(obstacle for _, obstacle in frontier)

    def _note_next_obstacle(self, obstacles: Iterable[Decision]) -> None:
        for obstacle in obstacles:
            # A new node may turn one lack of a place into another, which is no news.
            if not (kind_of(obstacle.reason) is kind_of(self._verdict.reason) is Kind.PLACEMENT):
                whose = "" if obstacle.uid == self._pod.uid else f"for {obstacle.pod}, "
                self.next_obstacle = whose + (obstacle.obstacle or obstacle.detail)
                return

    def _options(self, obstacle: Decision) -> Iterator[Option]:
        model = self._model
        rule = model.policy.rule(obstacle.profile, obstacle.strategy)
        assert rule
        return options(model, model.cluster.pods[obstacle.uid], rule, obstacle.reason)

    def _try(self, changes: Changes) -> Verdicts:
        most = _MOST_TRIALS if self._model.work < _ENOUGH_WORK else _FEWEST_TRIALS
        if frozenset(changes) not in self._model.tried and len(self._model.tried) > most:
            raise _OutOfTrials
        self.has_tried = True
        return self._model.verdicts_after(changes)

    def _helps(self, after: Verdicts) -> bool:
        before, pod = self._model.verdicts, self._pod
        if pod.uid in after.by_uid:
            return pod.uid in after.moving
        if not pod.node:
            return False
        # Where any of several pods would do, only one is reported, and the planner may now choose another.
        gained = sum(map(self._is_alternative, after.moving.values())) > sum(
            map(self._is_alternative, before.moving.values())
        )
        self.moves_another |= gained
        return gained

    def _is_alternative(self, other: Decision) -> bool:
        ours = self._verdict
        return other.strategy == ours.strategy and (
            other.node == ours.node or other.workload_path == ours.workload_path
        )

    def _obstacle(self, after: Verdicts) -> Decision | None:
        """The verdict that holds the pod back. On a node that is emptied as a whole, it may be a neighbour's."""
        own = after.by_uid.get(self._pod.uid)
        if own and own.reason != Reason.WHOLE_PLAN:
            return own
        neighbours = (
            each for each in after.by_uid.values() if each.strategy in after.packing and each.node == self._pod.node
        )
        return next((e for e in neighbours if e.uid not in after.moving and e.reason != Reason.WHOLE_PLAN), None)
