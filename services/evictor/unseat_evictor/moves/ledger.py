"""The only code that changes the table of open moves. It also records what follows from each transition."""

from typing import Any

from msgspec.structs import replace

from unseat.cluster.workloads import is_replaced, workload_of
from unseat.messages import ALL_NODES, Move, MovePhase, SteeringPhase
from unseat.reasons import Reason
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.slots import is_stuck_terminating
from unseat_evictor.moves.decisions import about_move
from unseat_evictor.moves.replacements import likeliest_node, replacement_is_uncertain
from unseat_evictor.moves.transitions import MoveEvent, steering_transition, transition
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction, ReadyDeficit, Timeouts
from unseat_evictor.state.replies import Cooldown

_NODES_REMEMBERED = 50
_DEFICIT_SECONDS = 86400


def open_move(context: Context, intent: Intent) -> Move:
    """Opens a move for an intent that has passed the checks, or reopens the one that awaits a retry."""
    cluster, finding = context.cluster, intent.finding
    pod, checks = cluster.pods[finding.uid], Checks(context, without=finding.uid)
    siblings, health = cluster.owned_by[pod.owner_uid], checks.workloads.health(pod)
    newest = max(each.created for each in siblings)
    fields: dict[str, Any] = {
        "pod": pod,
        "workload": finding.workload,
        "cause": intent.plan.cause,
        "reason": finding.reason,
        "detail": finding.detail,
        "opened": context.now,
        "target": checks.target(finding, pod) or (pod.node if pod.owner_kind == "DaemonSet" else None),
        "balancing": intent.plan.balancing,
        "replaced": is_replaced(cluster, pod),
        "ready_before": health.ready if health.desired is None else None,
        "newest_sibling": newest,
        "known": tuple(sorted(each.uid for each in siblings if each.created == newest)),
        "owner": workload_of(cluster, pod),
        "trigger": finding.trigger,
        "steering": SteeringPhase.EXPECTED if finding.steer else SteeringPhase.NONE,
        "group": finding.group_node if finding.whole else "",
    }
    if earlier := context.records.moves.rows.get(pod.uid):
        apply(context, earlier, MoveEvent.WANTED_AGAIN, attempt=earlier.attempt + 1, **fields)
    else:
        context.records.moves.put(Move(**fields))
    return context.records.moves.rows[pod.uid]


def apply(context: Context, move: Move, event: MoveEvent, note: str = "", **changes: Any) -> None:
    """Takes a move through one transition. `note` is the sentence for the decision that the event leads to."""
    moves, after = context.records.moves, transition(move, event, **changes)
    if after is None:
        moves.drop(move.pod.uid)
        _record_outcome(context, move, event, note)
        return
    if after.state is MovePhase.EVICTED and move.state is not MovePhase.EVICTED:
        after = replace(after, target=after.target or _predict_target(context, after))
        _record_eviction(context, after, note)
    elif event is MoveEvent.DENIED:
        reason = Reason.BACKGROUND if after.background else Reason.DENIED
        context.decisions.append(about_move(after, context.now, "wait", reason, f"{after.detail}, {note}"))
    elif event is MoveEvent.LANDED_WITHOUT_GAIN:
        _record_futile(context, move, Reason.NO_GAIN, note)
    moves.put(after)


def advance_steering(context: Context, move: Move, phase: SteeringPhase) -> None:
    context.records.moves.put(steering_transition(move, phase))


def _predict_target(context: Context, move: Move) -> str | None:
    """Planners predict only where the verdict depends on it. This one is for the record, and comes after the call."""
    others = (each for each in context.records.moves if each.pod.uid != move.pod.uid)
    present = move.replaced and move.pod.uid in context.cluster.pods
    return likeliest_node(context.config.policy, context.cluster, move.pod, others) if present else None


def _record_eviction(context: Context, move: Move, note: str) -> None:
    records, now, pod = context.records, context.now, move.pod
    records.evictions.put(Eviction(pod.uid, pod.node, pod.namespace, now, move.cause))
    if group := records.group_of(move):
        records.groups.put(replace(group, progress=now, victims=(*group.victims, pod.uid)))
    if move.balancing:  # for the detection of flapping
        backoff = records.backoff_of(move.cause, now)
        nodes = (*(name for name in backoff.nodes if name != pod.node), pod.node)[-_NODES_REMEMBERED:]
        nodes = nodes if move.cause.scope == ALL_NODES else ()
        records.backoffs.put(replace(backoff, updated=now, cured=False, nodes=nodes))
    detail = f"{move.detail} ({note})" if note else move.detail
    context.decisions.append(about_move(move, now, "evict", move.reason, detail))


def _record_outcome(context: Context, move: Move, event: MoveEvent, note: str) -> None:
    """For a move that has just closed. One that neither evicted nor was denied has no outcome."""
    if move.state not in (MovePhase.EVICTED, MovePhase.DENIED):
        return
    records, pod = context.records, move.pod
    if move.replacement and any(other.pod.owner_uid == pod.owner_uid for other in records.moves):
        eviction = records.evictions.rows.get(pod.uid) or Eviction(pod.uid, pod.node, pod.namespace, move.opened)
        records.evictions.put(replace(eviction, replacement=move.replacement))
    # An operator that is slow or down must not lose its long-running pods one after another.
    missed = replacement_is_uncertain(move) and move.replaced and pod.template.restart_policy == "Always"
    if move.ready_before and (event is not MoveEvent.NOT_REPLACED or missed):
        records.deficits.put(ReadyDeficit(move.pod.owner_uid, move.ready_before, context.now + _DEFICIT_SECONDS))
    if move.state is MovePhase.DENIED:
        # Only the pod backs off, so that its cause can go on with a sibling.
        context.cooldowns.start(Cooldown(Reason.DENIED, note, pass_over=True), pod, [], context.now)
        context.decisions.append(about_move(move, context.now, "futile", Reason.DENIED, note))
    elif event is MoveEvent.TIMED_OUT and is_stuck_terminating(context, move):
        # That is the pod's own fault. It says nothing about the cluster, or about the cause's other pods.
        context.decisions.append(
            about_move(move, context.now, "futile", Reason.TIMEOUT, "the pod is stuck terminating")
        )
    elif event is MoveEvent.TIMED_OUT:
        _record_timeout(context, move)
        _record_futile(context, move, Reason.TIMEOUT, note)
    elif event is MoveEvent.NOT_REPLACED:
        _record_success(context, move, Reason.NOT_REPLACED, note)
    else:
        records.timeouts.drop(None)
        _record_success(context, move, Reason.READY, note)


def _record_timeout(context: Context, move: Move) -> None:
    """Counts it towards the brake. A pod that was broken before says nothing about the cluster."""
    if move.pod.ready:
        earlier = context.records.timeouts.rows.get(None)
        replacements = (*(earlier.replacements if earlier else ()), move.replacement)[
            -context.settings.brakes.timeouts :
        ]
        context.records.timeouts.put(Timeouts(replacements, context.now))


def _record_futile(context: Context, move: Move, reason: Reason, note: str) -> None:
    if not move.futile:  # a move has one outcome
        context.records.back_off(move.cause, context.now, note)
        context.decisions.append(about_move(move, context.now, "futile", reason, note))


def _record_success(context: Context, move: Move, reason: Reason, note: str) -> None:
    """In a group that may yet fail, the outcome is kept until the group is judged."""
    if move.futile:
        return
    outcome, group = about_move(move, context.now, "moved", reason, note), context.records.group_of(move)
    if group and (group.hold or group.seats):
        context.records.groups.put(replace(group, outcomes=(*group.outcomes, outcome)))
    else:
        context.decisions.append(outcome)
