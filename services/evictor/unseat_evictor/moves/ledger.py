"""The only code that changes the table of open moves. It also records what follows from each transition."""

from typing import Any

from msgspec.structs import replace

from unseat.base.wellknown import TEMPLATE_HASH
from unseat.cluster.workloads import is_replaced, workload_of
from unseat.model import Pod, Release
from unseat.protocol.messages import ALL_NODES, Cause, Move, MovePhase, SteeringPhase
from unseat.protocol.reasons import Reason
from unseat.rules.limits import is_stuck_terminating
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.giving_back import predates
from unseat_evictor.moves.decisions import about_move
from unseat_evictor.moves.delays import end_by_eviction, end_delay
from unseat_evictor.moves.emptied_nodes import note_eviction
from unseat_evictor.moves.replacements import find_replacement, likeliest_node, replacement_is_uncertain
from unseat_evictor.moves.transitions import MoveEvent, steering_transition, transition
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction, ReadyDeficit, Timeouts
from unseat_evictor.state.replies import Cooldown

_NODES_REMEMBERED = 50
_DEFICIT_SECONDS = 86400
_FUTILE_SURGES = {
    MoveEvent.TIMED_OUT: Reason.TIMEOUT,
    MoveEvent.LANDED_WITHOUT_GAIN: Reason.NO_GAIN,
    MoveEvent.DENIED: Reason.DENIED,
}


def open_move(context: Context, intent: Intent) -> Move:
    """Opens a move for an intent that has passed the checks, or reopens the one that awaits a retry."""
    cluster, finding = context.cluster, intent.finding
    pod, checks = cluster.pods[finding.uid], Checks(context, without=finding.uid)
    siblings, health = cluster.owned_by[pod.owner_uid], checks.workloads.health(pod)
    newest = max([each.created for each in siblings])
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
        "known": tuple(sorted([each.uid for each in siblings if each.created == newest])),
        "owner": workload_of(cluster, pod),
        "trigger": finding.trigger,
        "steering": SteeringPhase.EXPECTED if finding.steer else SteeringPhase.NONE,
        "group": finding.group_node if finding.atomic else "",
    }
    surged = checks.surge.applies(pod)
    if not surged and checks.surge.is_last(pod) and (why_not := checks.surge.why_not(pod)):
        fields["detail"] += f"; its workload has no other ready pod{why_not}"
    if earlier := context.records.moves.rows.get(pod.uid):
        apply(context, earlier, MoveEvent.WANTED_AGAIN, attempt=earlier.attempt + 1, **fields)
    elif surged:
        move = Move(**fields, state=MovePhase.RELEASING)
        good_pods = health.ready + (not pod.ready)  # a pod that is failing its probe for a moment surges too
        context.records.moves.put(replace(move, surge=_mark(context, move, good_pods)))
    else:
        context.records.moves.put(Move(**fields))
    return context.records.moves.rows[pod.uid]


def _mark(context: Context, move: Move, ready: int) -> Release:
    assert move.pod.owner and move.owner
    return Release(
        cluster=context.config.cluster,
        hash=move.pod.labels[TEMPLATE_HASH],
        replica_set=move.pod.owner,
        deployment=move.owner,
        since=move.opened,
        ready=ready,
        newest_sibling=move.newest_sibling,
        cause=(move.cause.profile, move.cause.strategy, move.cause.scope),
        reason=move.reason,
        detail=move.detail,
        target=move.target,
    )


def recover_surge(context: Context, pod: Pod, mark: Release) -> None:
    """Opens a move for a released pod that has none, as after the loss of NATS."""
    newest = (each for each in context.cluster.owned_by[pod.owner_uid] if each.created == mark.newest_sibling)
    known = {pod.uid, *(each.uid for each in newest if predates(each, mark))}
    move = Move(
        pod=replace(pod, released=None, labels=pod.labels | {TEMPLATE_HASH: mark.hash}),
        workload=f"{mark.deployment.kind}/{mark.deployment.name}",
        cause=Cause(*mark.cause),
        reason=mark.reason,
        detail=mark.detail,
        opened=min(mark.since, context.now),
        state=MovePhase.SURGING,
        target=mark.target,
        newest_sibling=mark.newest_sibling,
        known=tuple(sorted(known)),
        owner=mark.deployment,
        surge=replace(mark, since=min(mark.since, context.now)),
        released=True,
    )
    context.records.moves.put(move)
    context.interrupted.add(pod.uid)


def apply(context: Context, move: Move, event: MoveEvent, note: str = "", **changes: Any) -> None:
    """Takes a move through one transition. `note` is the sentence for the decision that the event leads to."""
    moves, after = context.records.moves, transition(move, event, **changes)
    if after is None:
        moves.drop(move.pod.uid)
        _record_outcome(context, move, event, note)
        context.interrupted.discard(move.pod.uid)
        return
    if after.state is MovePhase.EVICTED and move.state is not MovePhase.EVICTED:
        after = replace(after, target=after.target or _predict_target(context, after))
        _record_eviction(context, after, note)
    elif after.state is MovePhase.RESTORING:
        _record_undoing(context, after, event, note)
    elif event is MoveEvent.RELEASED:
        _record_progress(context, after)
        context.decisions.append(about_move(after, context.now, "wait", Reason.SURGING, f"{after.detail}, {note}"))
    elif event is MoveEvent.DENIED:
        reason = Reason.BACKGROUND if after.background else Reason.DENIED
        context.decisions.append(about_move(after, context.now, "wait", reason, f"{after.detail}, {note}"))
    elif event is MoveEvent.LANDED_WITHOUT_GAIN:
        _record_futile(context, move, Reason.NO_GAIN, note)
    moves.put(after)


def note_gone_without_reply(context: Context, move: Move, pod: Pod | None, **changes: Any) -> None:
    """The move's pod has gone after an eviction that got no reply. `pod` is whatever is left under its name.

    It counts as our eviction, for the sake of the limits. But a scale-down may have removed it, and only the condition
    that the Eviction API sets tells otherwise.
    """
    conditions = pod.conditions if pod and pod.uid == move.pod.uid else ()
    if any(each.reason == "EvictionByEvictionAPI" for each in conditions):
        apply(context, move, MoveEvent.POD_GONE, "the reply was lost, but the pod is marked as evicted", **changes)
    else:
        note = "the reply was lost and the pod has gone; it is unknown whether unseat or something else removed it"
        apply(context, move, MoveEvent.POD_GONE, note, unconfirmed=True, **changes)


def follow_replacement(context: Context, move: Move) -> None:
    """Notes which pod replaces the move's, and on which node it is."""
    pod = find_replacement(context, move)
    replacement, landed = (pod.uid, pod.node) if pod else ("", "")
    if (move.replacement, move.landed) != (replacement, landed):
        apply(context, move, MoveEvent.REPLACEMENT_CHANGED, replacement=replacement, landed=landed, unreplaced_since=0)


def advance_steering(context: Context, move: Move, phase: SteeringPhase) -> None:
    context.records.moves.put(steering_transition(move, phase))


def lost_its_steering(context: Context, move: Move) -> bool:
    """Whether a fault of ours may have cost the replacement its target, which is then not the cause's fault."""
    return context.settings.steering and move.pod.uid in context.interrupted and move.landed != move.target


def _predict_target(context: Context, move: Move) -> str | None:
    """Planners predict only where the verdict depends on it. This one is for the record, and comes after the call."""
    others = context.records.open_moves.without(move.pod.uid)
    present = move.replaced and move.pod.uid in context.cluster.pods
    return likeliest_node(context.config.policy, context.cluster, move.pod, others) if present else None


def _record_eviction(context: Context, move: Move, note: str) -> None:
    records, now, pod = context.records, context.now, move.pod
    records.evictions.put(Eviction(pod.uid, pod.node, pod.namespace, now, move.cause))
    _record_progress(context, move)
    note_eviction(context, move)
    if move.balancing:  # for the detection of flapping
        backoff = records.backoff_of(move.cause, now)
        nodes = (*(name for name in backoff.nodes if name != pod.node), pod.node)[-_NODES_REMEMBERED:]
        nodes = nodes if move.cause.scope == ALL_NODES else ()
        records.backoffs.put(replace(backoff, updated=now, cured=False, nodes=nodes))
    detail = f"{move.detail} ({note})" if note else move.detail
    context.decisions.append(end_by_eviction(context, about_move(move, now, "evict", move.reason, detail)))


def _record_progress(context: Context, move: Move) -> None:
    """For the move's group, when its pod is released or evicted."""
    if group := context.records.group_of(move):
        victims = tuple(dict.fromkeys((*group.victims, move.pod.uid)))
        context.records.groups.put(replace(group, progress=context.now, victims=victims))


def _record_undoing(context: Context, move: Move, event: MoveEvent, note: str) -> None:
    """A surge that is given up has harmed nothing, so it counts towards no brake."""
    pod, now = move.pod, context.now
    if event is not MoveEvent.POD_GONE:
        note_refusal(context, move)
        if move.released and (delay := context.running_delay(pod.uid)):
            end_delay(context, delay, "its surge was given up", now)
    if reason := _FUTILE_SURGES.get(event):
        if reason is not Reason.NO_GAIN:  # which is the cause's fault, and must not keep the pod from a drain
            cooldown = Cooldown(Reason.BACKOFF, f"its surge was undone: {note}", pass_over=True)
            context.cooldowns.start(cooldown, pod, [], now)
        if move.cause.scope != ALL_NODES or reason is Reason.NO_GAIN:  # or other workloads can go on
            _back_off(context, move, reason, note)
        context.decisions.append(about_move(move, now, "futile", reason, f"{note}, so the pod stays"))
    elif move.released:
        detail = f"its surge ended without an eviction: {note}"
        context.decisions.append(about_move(move, now, "withdrawn", Reason.SURGE_UNDONE, detail))


def note_refusal(context: Context, move: Move) -> None:
    """The move's pod cannot be evicted, so its group ends once the other replacements are bound."""
    if group := context.records.group_of(move):
        context.records.groups.put(replace(group, refused=move.pod.name))


def _record_outcome(context: Context, move: Move, event: MoveEvent, note: str) -> None:
    """For a move that has just closed. One that neither evicted nor was denied has no outcome."""
    if move.state not in (MovePhase.EVICTED, MovePhase.DENIED):
        return
    records, pod = context.records, move.pod
    if move.replacement:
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
    elif event is MoveEvent.TIMED_OUT and (fault := _fault_of_the_pod(context, move)):
        # That says nothing about the cluster, or about the cause's other pods.
        context.decisions.append(about_move(move, context.now, "futile", Reason.TIMEOUT, fault))
    elif event is MoveEvent.TIMED_OUT:
        _record_timeout(context, move)
        _record_futile(context, move, Reason.TIMEOUT, note)
    elif event is MoveEvent.NOT_REPLACED:
        _record_success(context, move, Reason.NOT_REPLACED, note)
    else:
        records.timeouts.drop(None)
        _record_success(context, move, Reason.READY, note)


def _fault_of_the_pod(context: Context, move: Move) -> str | None:
    """Why a move has timed out, if the reason concerns only its own pod."""
    pod, replacement = map(context.cluster.pods.get, (move.pod.uid, move.replacement))
    is_overdue = is_stuck_terminating(context.cluster, context.config.policy, move, context.now)
    if is_overdue or (pod and context.now >= pod.stuck_at(context.settings.move_timeout)):
        return "the pod is stuck terminating"
    if replacement and replacement.waits_for_another_gate:
        return f"its replacement {replacement.name} waits behind another controller's scheduling gate"
    return None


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
        _back_off(context, move, reason, note)
        context.decisions.append(about_move(move, context.now, "futile", reason, note))


def _back_off(context: Context, move: Move, reason: Reason, note: str) -> None:
    """Stops what was at fault. A replacement that missed its target says nothing against the plan."""
    if move.cause.is_requested or (reason is Reason.NO_GAIN and lost_its_steering(context, move)):
        return
    if reason is Reason.NO_GAIN and move.steering and move.landed != move.target:
        context.steering.note_lost_target(move, note, context.now)
    else:
        context.records.back_off(move.cause, context.now, note)


def _record_success(context: Context, move: Move, reason: Reason, note: str) -> None:
    """In a group that may yet fail, the outcome is kept until the group is judged."""
    if move.futile:
        return
    outcome, group = about_move(move, context.now, "moved", reason, note), context.records.group_of(move)
    if group and (group.hold or group.pending_uid):
        context.records.groups.put(replace(group, outcomes=(*group.outcomes, outcome)))
    else:
        context.decisions.append(outcome)
