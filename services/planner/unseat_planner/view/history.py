"""Our open and recent moves, which solvers finish and must not undo."""

import math
from collections.abc import Iterable

from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.protocol.messages import Cause, Move
from unseat.protocol.reasons import Refusal
from unseat.rules.move_cooldown import cooldown_refusal
from unseat_planner.view import dependencies
from unseat_planner.view.recent import RECENT_SECONDS, NodeTally
from unseat_planner.view.view import View


def moves_of(view: View, cause: Cause) -> list[tuple[Move, float]]:
    """The cause's open and recent moves, each with when it ended, which is infinity for an open one."""
    recent = [each for each in view.recent if each[0].cause == cause and not view.has_reached(each[1] + RECENT_SECONDS)]
    return recent + [(move, math.inf) for move in open_moves(view, cause)]


def sources_of(view: View, cause: Cause) -> set[str]:
    """The nodes that the cause's open and recent moves have left, or helped to clear."""
    return {*_recent_nodes(view, view.recent.sources, cause), *(each.group_node for each in open_moves(view, cause))}


def targets_of(view: View, cause: Cause) -> set[str]:
    """The nodes that the cause's moves go to, or went to within `moveCooldown`, unless they were futile."""
    return {*_recent_nodes(view, view.recent.targets, cause), *_open_targets(view, cause)}


def filled_until(view: View, cause: Cause, node: str) -> float:
    """Until when a closed move keeps the node in `targets_of`."""
    return view.recent.targets.expiries[cause, node]


def cooldown_of(view: View, rule: Rule, pod: Pod) -> Refusal | None:
    """Refuses a pod that unseat has placed within `moveCooldown`, if the rule is a wish of the cluster."""
    if pod.uid in view.recent.placed and (refusal := cooldown_refusal(view.policy.settings, rule, pod, view.now)):
        view.requeue_at(refusal.until)
        return refusal
    return None


def destinations_of(view: View, cause: Cause) -> set[str]:
    """The nodes that the cause's open and recent moves go to, unless they were futile."""
    return {*_recent_nodes(view, view.recent.destinations, cause), *_open_targets(view, cause)}


def open_moves(view: View, cause: Cause) -> list[Move]:
    """The cause's open moves whose pods count as gone."""
    view.depend_on(dependencies.POD_PLACEMENT)
    return [move for move in view.moves.values() if move.cause == cause and move.displaces]


def has_terminating_victim(view: View, cause: Cause) -> bool:
    """Whether the pod of one of the cause's recent moves is still there."""
    view.depend_on(dependencies.POD_PLACEMENT)
    recent = filter(None, map(view.recent.get, view.cluster.terminating))
    return any(move.cause == cause and not view.has_reached(ended + RECENT_SECONDS) for move, ended in recent)


def origin(view: View, pod: Pod) -> str:
    """The node of the pod that this one replaces, for a booked pod or a recent move. Otherwise its own node."""
    if uid := pod.replaces:
        return (view.moves[uid].pod if uid in view.moves else view.cluster.pods.get(uid, pod)).node
    if move := view.moves.replaced_by(pod.uid):
        return move.pod.node
    node, ended = view.recent.origins.get(pod.uid, (pod.node, math.inf))
    return pod.node if view.has_reached(ended + RECENT_SECONDS) else node


def _open_targets(view: View, cause: Cause) -> Iterable[str]:
    return (move.landed or move.target or "" for move in open_moves(view, cause) if not move.futile)


def _recent_nodes(view: View, tally: NodeTally, cause: Cause) -> Iterable[str]:
    if cause in tally.by_cause:
        view.requeue_at(tally.next_expiry)
    return tally.by_cause.get(cause, ())
