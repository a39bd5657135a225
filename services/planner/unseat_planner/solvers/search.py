"""Bounds how many nodes one evaluation looks at."""

from collections.abc import Iterator, Sequence

from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.view import View


def within_budget(view: View, names: Sequence[str]) -> Iterator[str]:
    """The first of these nodes, until the work that is done for them reaches `node_search_work`."""
    enough = view.work + view.effort.node_search_work
    for name in names:
        if view.work >= enough:
            return
        view.work += FORECAST_WORK  # even a node whose pods are all protected takes time
        yield name


class NodeSearch:
    """Iterates over nodes until a budget of work is spent.

    The first nodes, which are the most promising, are visited every time. A second budget goes to the rest, from where
    the previous evaluation stopped.
    """

    def __init__(self, view: View, names: Sequence[str]) -> None:
        self._view, self._names = view, names
        self._stopped_at = 0
        self.in_first_batch = True  # among the nodes visited every time; reports about the others would come and go

    def __iter__(self) -> Iterator[str]:
        head = 0
        for name in within_budget(self._view, self._names):
            head += 1
            yield name
        if (tail := self._names[head:]) and self._view.effort.follows_changes:
            self.in_first_batch = False
            self._view.record.cursor = self._view.previous_cursor
            self._stopped_at = start = self._view.previous_cursor % len(tail)
            for name in within_budget(self._view, tail[start:]):
                self._stopped_at = (self._stopped_at + 1) % len(tail)
                yield name

    def save_cursor(self) -> None:
        """Call if no move was found, so that the next evaluation comes soon and continues where this one stopped."""
        if not self.in_first_batch:
            self._view.record.cursor = self._stopped_at
            if self._stopped_at:
                self._view.requeue_at(self._view.now + 1)
