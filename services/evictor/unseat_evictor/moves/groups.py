"""The life of a group of moves off one node.

A group is opened before its first move, and holds its node if the plan asks for that. It *ends* when no more of its
pods are to go, which lifts the hold. It is then *judged* a success or a failure, and at last its moves' outcomes are
reported.
"""

from collections.abc import Container

from msgspec.structs import replace

from unseat.base.units import format_duration
from unseat.model import Pod
from unseat.protocol.messages import Finding, Move, Plan
from unseat.protocol.reasons import Kind, Reason
from unseat_evictor.checks.checks import Checks
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent, intents_of
from unseat_evictor.state.records import MoveGroup

_FIRST_MOVE_SECONDS = 30
_MOST_PENDING_PODS = 200
_SCHEDULER_SECONDS = 30  # it retries a pod within 10 s of a change that could help it


def open_group(context: Context, intent: Intent) -> MoveGroup | None:
    """Opens the group that the intent belongs to. Returns None if it needs none, or that is open already."""
    finding = intent.finding
    if not (finding.hold or finding.atomic) or finding.group_node in context.records.groups.rows:
        return None
    pending = sorted(pod.uid for pod in context.cluster.on_node[""] if finding.pending_uid and pod.unschedulable)
    planned = tuple(each.uid for each in intent.plan.findings if each.atomic and each.group_node == finding.group_node)
    group = MoveGroup(
        finding.group_node,
        intent.plan.cause,
        context.now,
        finding.hold,
        finding.atomic,
        finding.pending_uid,
        tuple(pending[:_MOST_PENDING_PODS]),
        planned,
    )
    context.records.groups.put(group)
    return group


def hold_expiries(context: Context) -> dict[str, float]:
    """The nodes to hold, each with the time at which its hold lapses unless its group makes progress."""
    groups = (group for group in context.records.groups if group.hold and not group.ended)
    return {group.node: _expires_at(group, context.settings.move_timeout) for group in groups}


def may_end_with_plan(context: Context, group: MoveGroup) -> bool:
    """Whether anything depends on its plan while no move can begin. Without a hold, that is so only at its end."""
    if group.ended or group.hold:
        return not group.ended
    room_is_taken = bool(group.pending_uid) and any(uid in context.cluster.pods for uid in group.victims)
    return set(group.planned) <= set(group.victims) and not room_is_taken


def _expires_at(group: MoveGroup, move_timeout: float) -> float:
    """When the group ends, unless it evicts another pod first."""
    return group.progress + (move_timeout if group.victims else min(move_timeout, _FIRST_MOVE_SECONDS))


def advance_group(
    context: Context, checks: Checks, group: MoveGroup, plan: Plan | None, up_to_date: bool | None
) -> None:
    """`up_to_date` says whether the cause's `plan` takes every move into account. It is None without a planner."""
    moves = [
        move for move in context.records.open_moves.of_group(group.node) if group.covers(move) and not move.is_denied
    ]
    if not group.ended:
        if ending := _ending(context, checks, group, moves, plan, up_to_date):
            context.records.groups.put(replace(ending, ended=context.now))
    elif not group.judged:
        _judge(context, group)
    elif not moves:
        _report_outcomes(context, group)


def _ending(
    context: Context, checks: Checks, group: MoveGroup, moves: list[Move], plan: Plan | None, up_to_date: bool | None
) -> MoveGroup | None:
    """The group as it ends, with its failure if it has one. None while it goes on."""
    findings = [each for each in (plan.findings if plan else ()) if each.group_node == group.node]
    more_to_move = not up_to_date or any(map(_may_go_soon, findings))
    timeout = context.settings.move_timeout
    stuck = {pod.uid: pod for pod in _awaited_pods(context, group) if context.now >= pod.stuck_at(timeout)}
    unbound = _awaited_landings(context, group, moves, stuck)
    if stranded := next((move for move in unbound if _is_stranded(context, move)), None):
        return replace(group, failure=f"the replacement of {stranded.pod.name} found no other node")
    if stuck and _lacks_room(context, group):
        return _failed_by(group, next(iter(stuck.values())))
    if context.now >= _expires_at(group, timeout):
        # Steered nodes are emptied side by side, so one whose pods have to wait is no reason to stop the others.
        side_by_side = context.settings.steering and group.victims and not (group.hold or _makes_room(context, group))
        fell_short = more_to_move and (group.atomic or not group.victims) and not side_by_side
        return _ending_on_expiry(context, group, failed=bool(unbound) or fell_short)
    if unbound:
        return None
    if group.refused:
        return replace(group, failure=f"{group.refused} could not be evicted" if group.atomic else "", pending_uid="")
    if _is_blocked(context, checks, group, moves, plan, up_to_date):
        return replace(group, pending_uid="")  # no failure, although the pending pod gets no room
    return None if more_to_move else _ending_with_plan(context, group, stuck, spares_some=bool(findings))


def _may_go_soon(finding: Finding) -> bool:
    """No group waits out `moveCooldown`, which would keep its node tainted."""
    return finding.verdict != "spare" and finding.reason != Reason.MOVE_COOLDOWN


def _ending_on_expiry(context: Context, group: MoveGroup, failed: bool) -> MoveGroup:
    """A pod that is still terminating takes the blame for a failure."""
    if (awaited := _awaited_pods(context, group)) and (failed or _lacks_room(context, group)):
        return _failed_by(group, awaited[0])
    return replace(group, failure=_why_expired(context, group)) if failed else group


def _ending_with_plan(context: Context, group: MoveGroup, stuck: Container[str], spares_some: bool) -> MoveGroup | None:
    """For a group whose plan has no more pods to move. `spares_some` says whether it still names some that stay."""
    steering, partly_cleared = context.settings.steering, group.atomic and spares_some
    if group.hold and not group.victims:
        # The hold itself may be the reason, and then the plan would return as soon as it is lifted.
        return replace(group, failure=f"the plan for node {group.node} was withdrawn once the node was held")
    if steering and not set(group.planned) <= set(group.victims):
        return replace(group, pending_uid="")  # a steered plan is revised as the cluster changes, which is no failure
    terminating = any(uid in context.cluster.pods and uid not in stuck for uid in group.victims)
    if terminating and (group.pending_uid or partly_cleared):
        return None  # the room is not free, nor the next landing certain, until the old pods have gone
    if partly_cleared and group.victims and not (group.pending_uid or steering):
        return replace(group, failure=f"node {group.node} was only partly cleared")
    return group


def _awaited_landings(context: Context, group: MoveGroup, moves: list[Move], stuck: Container[str]) -> list[Move]:
    """The moves whose replacement has no node yet, and is worth waiting for."""
    # A StatefulSet makes no replacement for as long as the old pod is there.
    unbound = [move for move in moves if move.needs_room and (move.replacement or move.pod.uid not in stuck)]
    # Another controller's gate may last for hours, and the room is booked meanwhile.
    return [move for move in unbound if group.hold or not _waits_for_another_gate(context, move)]


def _lacks_room(context: Context, group: MoveGroup) -> bool:
    """Whether the group is to make room for a pod, which has not got it yet."""
    return _makes_room(context, group) and not (group.pending_uid and _is_room_used(context, group))


def _makes_room(context: Context, group: MoveGroup) -> bool:
    rule = context.config.policy.rule(group.cause.profile, group.cause.strategy)
    return bool(rule and rule.makes_room)


def _waits_for_another_gate(context: Context, move: Move) -> bool:
    replacement = context.cluster.pods.get(move.replacement)
    return replacement is not None and replacement.waits_for_another_gate


def _awaited_pods(context: Context, group: MoveGroup) -> list[Pod]:
    """The group's victims that are still terminating, and other such pods on whose room its pending pod counts."""
    pods = [pod for uid in group.victims if (pod := context.cluster.terminating.get(uid))]
    if group.pending_uid and group.victims:
        others = (pod for pod in context.cluster.on_node[group.node] if pod.terminating and pod not in pods)
        pods += [pod for pod in others if pod.stuck_at(context.settings.move_timeout) > group.progress]
    return [pod for pod in pods if not pod.finished]


def _failed_by(group: MoveGroup, terminating: Pod) -> MoveGroup:
    """The fault is that one pod's, so the cause does not back off."""
    failure = f"{terminating.path} is still terminating, so its room on node {terminating.node} is not free"
    return replace(group, failure=failure, refused=terminating.name)


def _why_expired(context: Context, group: MoveGroup) -> str:
    node = context.cluster.nodes.get(group.node)
    if group.hold and node and node.held_by is None:
        return f"node {group.node} could not be held"
    waited = format_duration(_expires_at(group, context.settings.move_timeout) - group.progress)
    return f"the plan for node {group.node} made no progress for {waited}"


def _is_stranded(context: Context, move: Move) -> bool:
    """Whether the replacement stays unschedulable after the old pod has gone. Our hold may be the reason."""
    pods = context.cluster.pods
    unschedulable = move.replacement in pods and pods[move.replacement].unschedulable
    makes_no_more_room = move.pod.uid not in pods or move.released
    return unschedulable and makes_no_more_room and context.now > move.opened + _SCHEDULER_SECONDS / 2


def _is_blocked(
    context: Context, checks: Checks, group: MoveGroup, moves: list[Move], plan: Plan | None, up_to_date: bool | None
) -> bool:
    """Whether the next move waits for something that may last minutes, which is too long to hold a node."""
    if any(each.reason != Reason.BRAKE_CORDONS for each in checks.cluster_wide):
        return True
    if checks.profile_window(context.config.policy.rule(group.cause.profile, group.cause.strategy)):
        return True
    idle = not moves and context.now > group.progress + _FIRST_MOVE_SECONDS
    if not (up_to_date and plan):
        return up_to_date is None and idle
    intents = (each for each in intents_of([plan], context.config.policy) if each.finding.group_node == group.node)
    if (first := next((each for each in intents if each.finding.uid not in checks.moves), None)) is None:
        return False
    # Moves that each help alone lose nothing by a new hold later.
    blocked = idle and not group.atomic and checks.check(first)
    return checks.is_backed_off_or_over_limit(first) or bool(blocked and blocked[1].reason.kind is not Kind.PACING)


def _judge(context: Context, group: MoveGroup) -> None:
    """Waits a while for the hold to lift and the pending pod to be scheduled, and then settles `failure`."""
    failure, node = group.failure, context.cluster.nodes.get(group.node)
    still_pending = group.pending_uid and group.victims and not failure and not _is_room_used(context, group)
    still_held = group.hold and node and node.held_by is not None
    if (still_pending or still_held) and context.now < group.ended + _SCHEDULER_SECONDS:
        return
    if still_pending and (awaited := _awaited_pods(context, group)):
        group = _failed_by(group, awaited[0])
        failure = group.failure
    elif still_pending:
        failure = f"the room on node {group.node} was made, but the pending pod was not placed"
    if failure and not group.refused:  # then only that pod backs off, and other nodes can go on
        context.records.back_off(group.cause, context.now, failure)
    context.records.groups.put(replace(group, judged=True, failure=failure))


def _is_room_used(context: Context, group: MoveGroup) -> bool:
    """Whether the pending pod got a node, or another pending pod got the room, which is as good."""
    pending = context.cluster.pods.get(group.pending_uid)
    if pending is None or not pending.unschedulable:
        return True
    return any(pod.uid in group.waiting for pod in context.cluster.on_node[group.node])


def _report_outcomes(context: Context, group: MoveGroup) -> None:
    context.records.groups.drop(group.node)
    for outcome in group.outcomes:
        failed = replace(outcome, verdict="futile", reason=Reason.NO_GAIN, detail=group.failure)
        context.decisions.append(replace(failed if group.failure else outcome, time=context.now))
